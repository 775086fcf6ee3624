#include "backend/gpu/codegen/pairs_source.hpp"

#include <fmt/core.h>

#include "backend/gpu/codegen/fold_source.hpp"
#include "backend/gpu/schedule/access.hpp"
#include "numerics/portable_types.hpp"

namespace treefold::gpu {
namespace {

using graph::Node;
using graph::Op;

constexpr std::string_view pairs_pattern = R"(#ifdef TF_NATIVE_MIN_MAX
  u32 pair = pack->in{0}[0];
  TF_UNROLL for (int k = 1; k < TF_DEPTH / 2; ++k) pair = tf_{1}_pairs_{2}(pair, pack->in{0}[k]);
  s->{3} = tf_{1}_f32(tf_cast_{2}_f32(({2})pair), tf_cast_{2}_f32(({2})(pair >> 16)));
  return round == 1;
#endif
)";

/// Nothing unless the fold is the extremum of an input whose words each hold two of a row's floats.
std::string fold_pairs(const LaunchSpec& spec, graph::Value fold) {
  const graph::Graph& graph = spec.task.graph;
  const numerics::Combiner combiner = graph[fold].combiner();
  if (combiner != numerics::Combiner::Min && combiner != numerics::Combiner::Max) return "";
  const Node& cast = graph[graph[fold].args[0]];
  if (cast.op != Op::Cast || cast.type != DType::Float32) return "";
  const Node& input = graph[cast.args[0]];
  if (input.op != Op::Input || !is_float(input.type) || size_of(input.type) != 2) return "";

  const auto operand = static_cast<int>(input.immediate);
  if (spec.schedule.width > 1 || access_of(spec.task, operand, spec.schedule).run % 2 != 0 ||
      spec.task.layout.operands[operand].byte_swapped) {
    return "";
  }
  return fmt::format(pairs_pattern, operand, numerics::to_string(combiner),
                     numerics::portable_name(input.type), field_of_row(graph, fold, 0, "0"));
}

}  // namespace

std::string fold_words_source(const LaunchSpec& spec) {
  std::vector<graph::Value> first = spec.task.graph.folds();
  std::erase_if(first, [&](graph::Value fold) { return spec.task.graph[fold].round != 1; });
  return fmt::format(
      "TF_FN bool fold_words(int round, const Pack* pack, State* s) {{\n{}  return false;\n}}\n",
      first.size() == 1 ? fold_pairs(spec, first[0]) : "");
}

}  // namespace treefold::gpu
