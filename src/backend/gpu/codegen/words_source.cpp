#include "backend/gpu/codegen/words_source.hpp"

#include <fmt/core.h>

#include "backend/gpu/codegen/fold_source.hpp"
#include "backend/gpu/schedule/access.hpp"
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

}  // namespace

std::string fold_words_source(const LaunchSpec& spec) {
  std::string text = "TF_FN void fold_words(int round, const Pack* pack, State* s) {\n";
  for (const graph::Value fold : spec.task.graph.folds()) text += fold_words(spec, fold);
  return text + "}\n";
}

}  // namespace treefold::gpu
