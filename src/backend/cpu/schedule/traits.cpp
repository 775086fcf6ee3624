#include "backend/cpu/schedule/traits.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "backend/cpu/cpu.hpp"
#include "backend/cpu/platform/pool.hpp"
#include "backend/cpu/schedule/policy.hpp"
#include "backend/cpu/tile/folds.hpp"

namespace treefold::cpu {
namespace {

Access access_to(const graph::FoldTask& task, int operand, const InstructionSet& isa) {
  return {task.layout, operand, task.graph.operand_type(operand), isa};
}

int main_output(const graph::Graph& graph) {
  int operand = graph.operand_count() - 1;
  while (graph.has_element_output() && graph.operand_scope(operand) == graph::Scope::Row) --operand;
  return operand;
}

}  // namespace

TaskTraits::TaskTraits(const graph::FoldTask& task, const backend::TuningConfig& config,
                       const InstructionSet& isa)
    : main(access_to(task, task.layout.main, isa)),
      result(access_to(task, main_output(task.graph), isa)),
      rows(task.layout.rows),
      length(task.layout.length),
      is_forced_to_share(config.strategy && config.strategy->shared),
      has_several_passes(task.graph.passes() > 1),
      folds_inputs(!task.graph.has_element_output()),
      folds_main_alone(folds_inputs &&
                       task.graph.operand_scope(task.layout.main) != graph::Scope::Row),
      bytes(graph::bytes_moved(task)) {
  double cycles = static_cast<double>(bytes) / resource_policy.bytes_per_cycle;
  for (graph::Value value = 0; value < task.graph.size(); ++value) {
    const graph::Node& node = task.graph[value];
    const bool is_fold = node.op == graph::Op::Fold;
    const bool per_element = is_fold || node.scope == graph::Scope::Element;
    const std::int64_t count = rows * (per_element ? length : 1);
    // Whole states have only general kernels, which take several cycles for each.
    const bool merges =
        is_fold && choose_fold(task, value, isa, true).kernel.ranges == FoldRanges::FullSubtrees;
    cycles += static_cast<double>(count) *
              (merges ? resource_policy.merge_cycles * packet : cost_of(node.op, node.type)) /
              packet;
    if (node.scope == graph::Scope::Element) widest = std::max(widest, size_of(node.type));
    if (is_fold) add_fold(task, value, isa);
  }
  threads = useful_threads(config, is_forced_to_share
                                       ? std::max(cycles, 2 * resource_policy.cycles_per_thread)
                                       : cycles);
}

void TaskTraits::add_fold(const graph::FoldTask& task, graph::Value fold,
                          const InstructionSet& isa) {
  const FoldChoice choice = choose_fold(task, fold, isa, true);
  const FoldKernel& kernel = choice.kernel;
  const int ranges = kernel.ranges == FoldRanges::FullSubtrees
                         ? std::popcount(static_cast<std::uint64_t>(length))
                         : 1;
  line_overhead = std::max(line_overhead, (ranges + 1) * kernel.overhead / 2);
  tile_overhead = std::max(tile_overhead, kernel.overhead);
  if (!choice.is_slight) {
    full_reads += ranges;
    folds_packed_rows &= kernel.ranges == FoldRanges::Subtrees;
  }
  for (const DType field : choice.fields) state_bytes += size_of(field);
  for (const graph::Value source : choice.sources) {
    const graph::Node& node = task.graph[source];
    folds_inputs &=
        node.op == graph::Op::Input && !task.layout.operands[node.immediate].byte_swapped;
    folds_main_alone &= folds_inputs && std::cmp_equal(node.immediate, task.layout.main);
  }
}

std::int64_t TaskTraits::shortest_piece(bool along) const {
  const std::int64_t by_share =
      ceil_div(resource_policy.input_per_state_byte * state_bytes, main.size());
  if (!is_forced_to_share) return ceil_pow2(by_share);
  const std::int64_t affordable =
      resource_policy.forced_workspace_bytes / std::max(1L, state_bytes * rows);
  const std::int64_t by_size = ceil_div(length, std::max(1L, affordable));
  return ceil_pow2(std::max(std::min(by_share, by_size), along ? packet : 1));
}

std::int64_t TaskTraits::scratch_allowance() const {
  return std::min(
      resource_policy.max_scratch_bytes,
      (main.footprint() / resource_policy.scratch_divisor + resource_policy.scratch_floor) /
          threads);
}

int useful_threads(const backend::TuningConfig& config, double cycles) {
  const double useful = cycles / resource_policy.cycles_per_thread;
  if (useful < 2) return 1;
  const int limit = std::min(config.threads > 0 ? config.threads : thread_limit(), max_threads);
  return static_cast<int>(std::min<double>(useful, limit));
}

}  // namespace treefold::cpu
