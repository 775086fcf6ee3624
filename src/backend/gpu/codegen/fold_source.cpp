#include "backend/gpu/codegen/fold_source.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/integers.hpp"
#include "numerics/portable_types.hpp"

namespace treefold::gpu {
namespace {

using graph::Graph;
using graph::Node;
using graph::Op;
using graph::Value;
using numerics::Combiner;

/// Whether a fold's index or count stays within the row's length, and so fits the kernel's `Index`.
bool fits_index(const Graph& graph, Value value) {
  const Node& node = graph[value];
  switch (node.op) {
    case Op::Position: return true;
    case Op::Constant: return node.immediate + 1 <= 2;  // -1, 0 or 1.
    case Op::Cast: return graph[node.args[0]].type == DType::Bool;
    case Op::Select: return fits_index(graph, node.args[1]) && fits_index(graph, node.args[2]);
    default: return false;
  }
}

bool is_index_field(const Graph& graph, const Node& fold, int field) {
  const bool is_int64 = numerics::combiner_info(fold.combiner()).fields[field].type == DType::Int64;
  return is_int64 && fits_index(graph, fold.args[field]);
}

std::string_view field_type(const Graph& graph, const Node& fold, int field) {
  if (is_index_field(graph, fold, field)) return "Index";
  const DType type = graph[fold.args[field]].type;
  return type == DType::Bool ? "u32" : numerics::portable_name(type);
}

/// Whether every leaf holds an element, as its index or count shows.
bool is_never_empty(const Graph& graph, const Node& fold) {
  const Node& marker = graph[fold.args[numerics::field_count(fold.combiner()) - 1]];
  if (numerics::is_arg(fold.combiner())) return marker.op == Op::Position;
  return marker.op == Op::Constant && marker.immediate == 1;
}

/// Whether a field is a count that depends on positions alone, and so is the same for all rows.
bool is_shared(const Graph& graph, const Node& fold, int field) {
  return fold.combiner() == Combiner::Moments && field == 2 && is_never_empty(graph, fold);
}

std::string field_name(Value fold, int field) { return fmt::format("v{}_{}", fold, field); }

// In these patterns, {0} is the fold's type, {1} its combiner, {2} to {4} its fields, and {5}
// whether its leaves are never empty.
constexpr std::string_view plain_pattern = "    a.{2} = tf_{1}_{0}(a.{2}, b.{2});\n";

constexpr std::string_view arg_pattern = R"(    {{
      const bool wins = tf_{1}_displaces_{0}(b.{2}, a.{2});
      const bool takes = {5} ? wins : (b.{3} >= 0) & ((a.{3} < 0) | wins);
      a.{2} = takes ? b.{2} : a.{2};
      a.{3} = takes ? b.{3} : a.{3};
    }}
)";

// The branch only saves time: most products need no scaling.
constexpr std::string_view scaled_mul_pattern = R"(    a.{3} += b.{3};
    if (tf_is_in_range_{0}(a.{2} * b.{2})) {{
      a.{2} *= b.{2};
    }} else {{
      const {0} more = tf_scaled_mul_scalings_{0}(a.{2}, b.{2});
      a.{2} = tf_scaled_mul_{0}(a.{2}, b.{2}, more);
      a.{3} += more;
    }}
)";

// Rows that share a count have one opening and one closing between them.
constexpr std::string_view moments_opening = R"(    if (!{5} && a.{4} == 0) {{
      a.{2} = b.{2}, a.{3} = b.{3};
    }} else if (b.{4} != 0) {{
      {0} share = 0.5F;
      if (b.{4} != a.{4}) share = tf_moments_share_{0}(a.{4}, b.{4});
)";
constexpr std::string_view moments_update =
    R"(      a.{3} = tf_moments_squares_{0}(a.{2}, b.{2}, a.{3}, b.{3}, ({0})a.{4}, share);
      a.{2} = tf_moments_mean_{0}(a.{2}, b.{2}, share);
)";
constexpr std::string_view moments_closing = "    }}\n    a.{4} += b.{4};\n";

std::string combine_fold(const Graph& graph, Value fold, int width) {
  const Node& node = graph[fold];
  const Combiner combiner = node.combiner();
  std::string text;
  for (int row = 0; row < width; ++row) {
    const auto field = [&](int i) { return field_of_row(graph, fold, i, std::to_string(row)); };
    const auto write = [&](std::string_view pattern) {
      text += fmt::format(fmt::runtime(pattern), numerics::portable_name(node.type),
                          numerics::to_string(combiner), field(0), field(1), field(2),
                          is_never_empty(graph, node));
    };
    if (combiner != Combiner::Moments) {
      write(numerics::is_arg(combiner)        ? arg_pattern
            : combiner == Combiner::ScaledMul ? scaled_mul_pattern
                                              : plain_pattern);
      continue;
    }
    const bool shares_count = is_shared(graph, node, 2);
    if (row == 0 || !shares_count) write(moments_opening);
    write(moments_update);
    if (row == width - 1 || !shares_count) write(moments_closing);
  }
  return text;
}

}  // namespace

std::string field_of_row(const Graph& graph, Value fold, int field, std::string_view row) {
  return fmt::format("{}[{}]", field_name(fold, field),
                     is_shared(graph, graph[fold], field) ? "0" : row);
}

std::string state_fields_source(const Graph& graph, int width) {
  std::string arrays;
  std::string fields;
  std::string counts;
  for (const Value fold : graph.folds()) {
    const Node& node = graph[fold];
    const auto identity = numerics::identity(node.combiner(), node.type);
    for (int field = 0; field < numerics::field_count(node.combiner()); ++field) {
      const std::string_view type = field_type(graph, node, field);
      const std::string name = field_name(fold, field);
      const int copies = is_shared(graph, node, field) ? 1 : width;
      arrays += fmt::format(" X({}, {}, {})", type, name, copies);
      if (is_shared(graph, node, field)) counts += fmt::format(" X({}[0])", name);
      for (int i = 0; i < copies; ++i)
        fields +=
            fmt::format(" X({}, {}, {}[{}], {:#x}UL)", node.round, type, name, i, identity[field]);
    }
  }
  const auto each = [](int first, int count) {
    std::string calls;
    for (int i = first; i < first + count; ++i) calls += fmt::format(" X({})", i);
    return calls;
  };
  return fmt::format(R"(#define TF_STATE_ARRAYS(X){}
#define TF_STATE_FIELDS(X){}
#define TF_STATE_COUNTS(X){}
#define TF_SHARES_COUNTS {:d}
#define TF_EACH_ROW(X){}
#define TF_EACH_ROUND(X){}
)",
                     arrays, fields, counts, !counts.empty(), each(0, width),
                     each(1, graph.rounds()));
}

std::string combine_source(const Graph& graph, int width) {
  std::string combine = "TF_FN State combine(int round, State a, State b) {\n";
  std::string commutes = "TF_FN bool commutes(int round) { return true";
  for (const Value fold : graph.folds()) {
    const Node& node = graph[fold];
    combine += fmt::format("  if (round == {}) {{\n{}  }}\n", node.round,
                           combine_fold(graph, fold, width));
    if (numerics::field_count(node.combiner()) > 1)
      commutes += fmt::format(" && round != {}", node.round);
  }
  std::string is_order_free = "TF_FN bool is_order_free(int round) { return commutes(round)";
  for (int round = 1; round <= graph.rounds(); ++round) {
    if (!graph.is_associative(round)) is_order_free += fmt::format(" && round != {}", round);
  }
  return combine + "  return a;\n}\n" + commutes + "; }\n" + is_order_free + "; }\n";
}

int state_bytes(const Graph& graph) {
  std::int64_t bytes = 0;
  for (const Value fold : graph.folds()) {
    for (const Value field : graph[fold].args) {
      if (field == graph::no_value) continue;
      const int size = std::max(size_of(graph[field].type), 4);
      bytes = round_up(bytes, size) + size;
    }
  }
  return static_cast<int>(bytes > 4 ? round_up(bytes, 8) : bytes);
}

}  // namespace treefold::gpu
