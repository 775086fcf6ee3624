#include "backend/gpu/codegen/words_source.hpp"

#include <fmt/core.h>

#include "backend/gpu/codegen/fold_source.hpp"
#include "backend/gpu/schedule/access.hpp"
#include "graph/patterns.hpp"
#include "numerics/portable_types.hpp"

namespace treefold::gpu {
namespace {

using graph::Node;
using graph::Op;

constexpr std::string_view extremum_pattern = R"(#ifdef TF_NATIVE_MIN_MAX
  if (round == 1) {{
    u32 pair = pack->in{0}[0];
    TF_UNROLL for (int k = 1; k < TF_DEPTH / 2; ++k) pair = tf_{1}_pairs_{2}(pair, pack->in{0}[k]);
    s->{3} = tf_{1}_f32(tf_cast_{2}_f32(({2})pair), tf_cast_{2}_f32(({2})(pair >> 16)));
  }}
#endif
)";

// The mask leaves out the two signs.
constexpr std::string_view any_pattern = R"(  if (round == 1) {{
    u32 bits = 0;
    TF_UNROLL for (int k = 0; k < TF_DEPTH / 2; ++k) bits |= pack->in{0}[k];
    s->{3} = (bits & 0x7fff7fffU) != 0;
  }}
)";

/// Nothing unless the fold is one of those two, of an input whose words each hold two of a row's
/// floats.
std::string fold_words(const LaunchSpec& spec, graph::Value fold) {
  const graph::Graph& graph = spec.task.graph;
  const numerics::Combiner combiner = graph[fold].combiner();
  const bool is_any = graph[fold].type == DType::Bool && combiner == numerics::Combiner::Max;
  const bool is_extremum =
      graph[fold].type == DType::Float32 &&
      (combiner == numerics::Combiner::Min || combiner == numerics::Combiner::Max);
  if (graph[fold].round != 1 || !(is_any || is_extremum)) return "";

  const Node* input = &graph[graph[fold].args[0]];
  if (is_any && input->op == Op::Cast && input->type == DType::Bool) input = &graph[input->args[0]];
  if (input->op != Op::Cast || input->type != DType::Float32) return "";
  input = &graph[input->args[0]];
  if (input->op != Op::Input || !is_float(input->type) || size_of(input->type) != 2) return "";

  const auto operand = static_cast<int>(input->immediate);
  if (spec.schedule.width > 1 || access_of(spec.task, operand, spec.schedule).run % 2 != 0 ||
      spec.task.layout.operands[operand].byte_swapped) {
    return "";
  }
  return fmt::format(fmt::runtime(is_any ? any_pattern : extremum_pattern), operand,
                     numerics::to_string(combiner), numerics::portable_name(input->type),
                     field_of_row(graph, fold, 0, "0"));
}

// Only one pack of a row holds the position. `tf_opaque` keeps the others from doing its work too.
constexpr std::string_view chosen_pattern = R"(  if (round == {0}) {{
    s->{1} = value_of_f32({2:#x}UL);
    if ((u64)rows->v{3} - (u64)first < TF_DEPTH) {{
      first += (i32)tf_opaque(0);
      TF_UNROLL for (int v = 0; v < TF_DEPTH; ++v) {{
        State leaf;
        put_leaf(round, rows, pack, 0, v, first + v, &leaf);
        s->{1} = tf_max_f32(s->{1}, leaf.{1});
      }}
    }}
  }}
)";

/// Nothing unless the fold picks the element at one position, as that of `log_prob` does.
std::string fold_chosen(const LaunchSpec& spec, graph::Value fold) {
  const graph::Graph& graph = spec.task.graph;
  const Node& node = graph[fold];
  const Node& leaf = graph[node.args[0]];
  if (node.combiner() != numerics::Combiner::Max || node.type != DType::Float32 ||
      leaf.op != Op::Select || spec.schedule.width > 1) {
    return "";
  }
  const graph::Value wanted = compared_position(graph, leaf.args[0]);
  const Node& otherwise = graph[leaf.args[2]];
  if (wanted == graph::no_value || otherwise.op != Op::Constant ||
      otherwise.immediate != numerics::identity(node.combiner(), node.type)[0])
    return "";
  return fmt::format(chosen_pattern, node.round, field_of_row(graph, fold, 0, "0"),
                     otherwise.immediate, wanted);
}

// A key holds a leaf's value and, below it, its place, so one comparison also breaks ties.
constexpr std::string_view keyed_pattern = R"(  if (round == {0}) {{
    i32 best = 0;
    TF_UNROLL for (int v = 0; v < TF_DEPTH; ++v) {{
      State leaf;
      put_leaf(round, rows, pack, 0, v, first + v, &leaf);
      const i32 key = (i32)leaf.{1} * 256 + (v ^ {4});
      best = v == 0 ? key : tf_{3}_i32(best, key);
    }}
    s->{1} = best >> 8;
    s->{2} = first + ((best & 255) ^ {4});
  }}
)";

/// Nothing unless the fold finds the index of an extremum of bools, or of integers of up to 16
/// bits.
std::string fold_keyed(const LaunchSpec& spec, graph::Value fold) {
  const graph::Graph& graph = spec.task.graph;
  const Node& node = graph[fold];
  if (!numerics::is_arg(node.combiner()) || is_float(node.type) || spec.schedule.width > 1 ||
      graph[node.args[1]].op != Op::Position || graph[node.args[0]].op != Op::Cast) {
    return "";
  }
  const DType narrow = graph[graph[node.args[0]].args[0]].type;
  if (is_float(narrow) || size_of(narrow) > 2 || size_of(node.type) != 4) return "";
  const bool is_max = node.combiner() == numerics::Combiner::ArgMax;
  return fmt::format(keyed_pattern, node.round, field_of_row(graph, fold, 0, "0"),
                     field_of_row(graph, fold, 1, "0"), is_max ? "max" : "min", is_max ? 255 : 0);
}

}  // namespace

std::string fold_words_source(const LaunchSpec& spec) {
  std::string text =
      "TF_FN void fold_words(int round, const Row* rows, Pack* pack, Index first, State* s) {\n";
  for (const graph::Value fold : spec.task.graph.folds()) {
    text += fold_words(spec, fold) + fold_chosen(spec, fold) + fold_keyed(spec, fold);
  }
  return text + "}\n";
}

}  // namespace treefold::gpu
