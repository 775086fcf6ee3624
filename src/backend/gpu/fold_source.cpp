#include "backend/gpu/fold_source.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backend/gpu/prelude.hpp"
#include "core/integers.hpp"

namespace treefold::gpu {
namespace {

using numerics::Combiner;
using plan::Graph;
using plan::Node;
using plan::Op;
using plan::Value;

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
  const int last = numerics::field_count(fold.combiner()) - 1;
  return field > 0 && field == last && fits_index(graph, fold.args[field]);
}

std::string_view field_type(const Graph& graph, const Node& fold, int field) {
  if (is_index_field(graph, fold, field)) return "Index";
  const DType type = graph[fold.args[field]].type;
  return type == DType::Bool ? "u32" : kernel_type(type);
}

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

// Two empty sides have equal counts, and are all zeros before and after.
constexpr std::string_view moments_pattern = R"(    if (a.{4} == b.{4}) {{
      a.{3} = tf_moments_squares_{0}(a.{2}, b.{2}, a.{3}, b.{3}, ({0})a.{4}, 0.5F);
      a.{2} = tf_moments_mean_{0}(a.{2}, b.{2}, 0.5F);
    }} else if (!{5} && a.{4} == 0) {{
      a.{2} = b.{2}, a.{3} = b.{3};
    }} else if (b.{4} != 0) {{
      const {0} share = tf_moments_share_{0}(a.{4}, b.{4});
      a.{3} = tf_moments_squares_{0}(a.{2}, b.{2}, a.{3}, b.{3}, ({0})a.{4}, share);
      a.{2} = tf_moments_mean_{0}(a.{2}, b.{2}, share);
    }}
    a.{4} += b.{4};
)";

std::string combine_fold(const Graph& graph, Value fold) {
  const Node& node = graph[fold];
  const Combiner combiner = node.combiner();
  const bool is_arg = numerics::is_arg(combiner);
  const Node& marker = graph[node.args[numerics::field_count(combiner) - 1]];
  const bool is_never_empty =
      is_arg ? marker.op == Op::Position : marker.op == Op::Constant && marker.immediate == 1;
  const std::string_view pattern = is_arg                          ? arg_pattern
                                   : combiner == Combiner::Moments ? moments_pattern
                                                                   : plain_pattern;
  return fmt::format(fmt::runtime(pattern), kernel_type(node.type), numerics::to_string(combiner),
                     field_name(fold, 0), field_name(fold, 1), field_name(fold, 2), is_never_empty);
}

}  // namespace

std::string field_name(Value fold, int field) { return fmt::format("v{}_{}", fold, field); }

std::string state_fields_source(const Graph& graph) {
  std::string text = "#define TF_STATE_FIELDS(X)";
  for (const Value fold : graph.folds()) {
    const Node& node = graph[fold];
    const auto identity = numerics::identity(node.combiner(), node.type);
    for (int field = 0; field < numerics::field_count(node.combiner()); ++field) {
      text += fmt::format(" X({}, {}, {}, {:#x}UL)", node.round, field_type(graph, node, field),
                          field_name(fold, field), identity[field]);
    }
  }
  return text + "\n";
}

std::string combine_source(const Graph& graph) {
  std::string combine = "TF_FN State combine(int round, State a, State b) {\n";
  std::string commutes = "TF_FN bool commutes(int round) { return true";
  for (const Value fold : graph.folds()) {
    const Node& node = graph[fold];
    combine +=
        fmt::format("  if (round == {}) {{\n{}  }}\n", node.round, combine_fold(graph, fold));
    if (numerics::field_count(node.combiner()) > 1)
      commutes += fmt::format(" && round != {}", node.round);
  }
  return combine + "  return a;\n}\n" + commutes + "; }\n";
}

int state_bytes(const Graph& graph) {
  std::int64_t bytes = 0;
  for (const Value fold : graph.folds()) {
    for (const Value field : graph[fold].args) {
      if (field == plan::no_value) continue;
      const int size = std::max(size_of(graph[field].type), 4);
      bytes = round_up(bytes, size) + size;
    }
  }
  return static_cast<int>(bytes > 4 ? round_up(bytes, 8) : bytes);
}

bool is_associative(const Graph& graph) {
  return std::ranges::all_of(graph.folds(), [&](Value fold) {
    const Node& node = graph[fold];
    return numerics::is_arg(node.combiner()) || numerics::is_orderless(node.combiner(), node.type);
  });
}

}  // namespace treefold::gpu
