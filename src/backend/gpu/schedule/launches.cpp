#include "backend/gpu/schedule/launches.hpp"

#include <utility>

#include "backend/gpu/schedule/policy.hpp"
#include "backend/gpu/schedule/traits.hpp"
#include "backend/workspace.hpp"
#include "core/memory.hpp"
#include "graph/rare_rows.hpp"
#include "graph/split.hpp"

namespace treefold::gpu {
namespace {

using graph::Scope;

/// An operand of a launch: part of one of the caller's, or of the workspace.
struct Binding {
  int pointer = 0;
  graph::Operand operand;
  std::int64_t piece_stride = 0;
};
using Bindings = std::vector<Binding>;

Bindings operator+(Bindings a, const Bindings& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// Adds the launches of one task to a list.
class Planner {
 public:
  /// `operands` are the task's, and `workspace` is the number of the workspace's pointer.
  Planner(const graph::FoldTask& task, Bindings operands, int workspace, const Target& target,
          Launches& launches)
      : task_(task),
        operands_(std::move(operands)),
        workspace_(workspace),
        target_(target),
        launches_(launches) {}

  /// Returns the task's inputs, followed by the finished states that it leaves in the workspace.
  Bindings plan(const Schedule& schedule) {
    const graph::Graph& graph = task_.graph;
    Bindings known(operands_.begin(), operands_.begin() + std::ssize(graph.inputs()));
    if (schedule.pieces == 1 || graph.rounds() == 0) {
      over_positions(graph, operands_, schedule);
      return known;
    }

    for (int round = 1; round <= graph.rounds(); ++round) {
      const Bindings pieces = reserve(round, schedule.pieces, merges_across(schedule));
      over_positions(graph::graph_for_piece(graph, round), known + pieces, schedule);
      const bool is_last = round == graph.rounds();
      const Bindings states =
          is_last && !keeps_last_states(graph) ? Bindings{} : reserve(round, 1, true);
      if (is_last) {
        over_pieces(graph::graph_for_merge_and_finish(graph, -1),
                    known + pieces + outputs(Scope::Row) + states, static_cast<int>(known.size()),
                    schedule);
      } else {
        over_pieces(graph::graph_for_merge(graph, round), pieces + states, 0, schedule);
      }
      known = known + states;
    }
    if (graph.has_element_output()) {
      over_positions(graph::graph_for_finish(graph, Scope::Element, -1),
                     known + outputs(Scope::Element), schedule);
    }
    return known;
  }

 private:
  /// Whether the states of neighbouring rows, rather than of one row's pieces, lie side by side.
  bool merges_across(const Schedule& split) const {
    return split.mapping == Mapping::Columns &&
           task_.layout.kept.back() >= launch_policy.rows_per_piece * split.pieces;
  }

  Bindings outputs(Scope scope) const {
    Bindings bindings;
    for (auto i = static_cast<int>(task_.graph.inputs().size()); i < std::ssize(operands_); ++i) {
      if (task_.graph.operand_scope(i) == scope) bindings.push_back(operands_[i]);
    }
    return bindings;
  }

  /// Room in the workspace for a round's state list, for each piece of each row.
  Bindings reserve(int round, std::int64_t pieces, bool rows_first) {
    const graph::Layout& layout = task_.layout;
    Bindings bindings;
    for (const DType type : graph::state_types(task_.graph, round)) {
      const std::int64_t size = size_of(type);
      graph::Operand operand{
          .offset = static_cast<std::int64_t>(launches_.workspace_bytes),
          .alignment = max_alignment,
          .kept_strides = TensorView::contiguous(nullptr, type, layout.kept).byte_strides,
          .reduced_strides = Dims::filled(layout.reduced.size(), 0)};
      for (std::int64_t& stride : operand.kept_strides) stride *= rows_first ? 1 : pieces;
      bindings.push_back({workspace_, operand,
                          pieces == 1  ? 0
                          : rows_first ? layout.rows * size
                                       : size});
      launches_.workspace_bytes += round_up(layout.rows * pieces * size, max_alignment);
    }
    return bindings;
  }

  LaunchSpec& add(graph::Graph graph, graph::Layout layout, const Bindings& bindings) {
    LaunchSpec spec{.task = {std::move(graph), std::move(layout)},
                    .row_length = task_.layout.length};
    spec.task.layout.operands.clear();
    for (const Binding& binding : bindings) {
      spec.task.layout.operands.push_back(binding.operand);
      spec.pointers.push_back(binding.pointer);
      spec.piece_strides.push_back(binding.piece_stride);
    }
    if (target_.capabilities.overlaps_launches) {
      // A small task also overlaps its neighbours on the stream. A large one does not: blocks that
      // start early crowd onto the compute units that were free first.
      spec.follows = spec.leads = graph::bytes_moved(task_) <= common_policy.small_task_bytes;
      if (!launches_.specs.empty()) launches_.specs.back().leads = spec.follows = true;
    }
    return launches_.specs.emplace_back(std::move(spec));
  }

  void over_positions(graph::Graph graph, Bindings bindings, const Schedule& schedule) {
    for (Binding& binding : bindings) {
      binding.operand.alignment = alignment_of(binding.operand.alignment | binding.piece_stride);
    }
    add(std::move(graph), task_.layout, bindings).schedule = schedule;
  }

  /// Adds a launch whose positions are the pieces of `split`. `main` is the first of their states.
  void over_pieces(graph::Graph graph, Bindings bindings, int main, const Schedule& split) {
    for (Binding& binding : bindings) {
      binding.operand.reduced_strides = {std::exchange(binding.piece_stride, 0)};
    }

    graph::Layout layout{
        .kind = merges_across(split) ? graph::LayoutClass::Columns : graph::LayoutClass::Rows,
        .kept = task_.layout.kept,
        .reduced = {split.pieces},
        .rows = task_.layout.rows,
        .length = split.pieces,
        .main = main};
    LaunchSpec& spec = add(std::move(graph), std::move(layout), bindings);
    spec.schedule = choose_schedule(spec.task, {}, target_, false);
  }

  const graph::FoldTask& task_;
  Bindings operands_;
  int workspace_;
  const Target& target_;
  Launches& launches_;
};

Bindings callers_operands(const graph::FoldTask& task) {
  Bindings bindings;
  for (int i = 0; i < task.graph.operand_count(); ++i)
    bindings.push_back({i, task.layout.operands[i]});
  return bindings;
}

Launches plan_plainly(const graph::FoldTask& task, const Schedule& schedule, const Target& target) {
  Launches launches;
  Planner(task, callers_operands(task), task.graph.operand_count(), target, launches)
      .plan(schedule);
  return launches;
}

/// One launch, whose threads go on to the full graph's further rounds if they see an alarm. Nothing
/// if the device cannot do that.
std::optional<Launches> plan_retry_in_kernel(const graph::FoldTask& usual, const graph::Graph& full,
                                             const Schedule& schedule, const Target& target) {
  // PoCL miscompiles barriers that only some blocks reach, and OpenCL's shuffles may be barriers.
  const bool is_alone = schedule.lanes * schedule.workers == 1;
  if (target.capabilities.dialect != Dialect::Cuda && !is_alone) return std::nullopt;

  const int rounds = usual.graph.rounds();
  auto [both, outputs] = with_retry(usual.graph, full, rounds + 2, /*one_by_one=*/true);
  const graph::FoldTask task{std::move(both), usual.layout};
  if (!TaskTraits(task, backend::TuningConfig{}, target, false).fits_shared_memory(schedule))
    return std::nullopt;
  Launches launches = plan_plainly(task, schedule, target);
  launches.specs[0].retry = {rounds, usual.graph.size(), std::move(outputs)};
  return launches;
}

/// The usual graph's launches, and then more for the full graph, which end at once unless the flag
/// is set.
Launches plan_retry_in_launches(const graph::FoldTask& usual, const graph::Graph& full,
                                const Schedule& schedule, const backend::TuningConfig& config,
                                const Target& target) {
  Launches launches{.workspace_bytes = max_alignment};
  const int workspace = full.operand_count();
  const Bindings callers = callers_operands(usual);
  const Bindings known = Planner(usual, callers, workspace, target, launches).plan(schedule);
  const std::size_t usual_launches = launches.specs.size();

  const Bindings operands =
      known + Bindings(callers.end() - std::ssize(full.outputs()), callers.end());
  graph::FoldTask rest{retry_graph(usual.graph, full), usual.layout};
  rest.layout.operands.clear();
  for (const Binding& binding : operands) rest.layout.operands.push_back(binding.operand);
  if (const auto inputs = std::ssize(full.inputs()); rest.layout.main >= inputs) {
    rest.layout.main += static_cast<int>(std::ssize(known) - inputs);
  }
  const backend::TuningConfig few_blocks{.strategy = config.strategy,
                                         .oversubscribe = launch_policy.retry_blocks_per_unit};
  Planner(rest, operands, workspace, target, launches)
      .plan(choose_schedule(rest, few_blocks, target));

  for (std::size_t i = 0; i < launches.specs.size(); ++i) {
    LaunchSpec& spec = launches.specs[i];
    if (i == 0) spec.flag = FlagUse::Clears;
    if (spec.task.graph.alarm()) spec.flag = FlagUse::Sets;
    if (i >= usual_launches) spec.flag = FlagUse::Tests;
  }
  return launches;
}

/// Whether the full graph is one pass of so little arithmetic that it keeps up with memory: at most
/// one simple fold for each byte of an element.
bool is_light(const graph::FoldTask& full) {
  const std::vector<graph::Value> folds = full.graph.folds();
  const auto is_moments = [&](graph::Value fold) {
    return full.graph[fold].combiner() == graph::Combiner::Moments;
  };
  return full.graph.passes() == 1 && std::ranges::none_of(folds, is_moments) &&
         std::ssize(folds) <= size_of(full.graph.operand_type(full.layout.main));
}

}  // namespace

std::optional<Launches> plan_one_launch(const graph::FoldTask& task, const Schedule& schedule,
                                        const Target& target) {
  const std::optional<graph::FoldTask> usual = graph::usual_task(task);
  return usual ? plan_retry_in_kernel(*usual, task.graph, schedule, target)
               : plan_plainly(task, schedule, target);
}

Launches plan_launches(const graph::FoldTask& task, const backend::TuningConfig& config,
                       const Target& target) {
  if (const std::optional<graph::FoldTask> usual = graph::usual_task(task)) {
    const Schedule schedule = choose_schedule(*usual, config, target);
    if (schedule.pieces == 1) {
      if (auto launches = plan_retry_in_kernel(*usual, task.graph, schedule, target))
        return *launches;
    } else if (!is_light(task)) {
      Launches launches = plan_retry_in_launches(*usual, task.graph, schedule, config, target);
      const std::int64_t limit =
          backend::workspace_limit(TaskTraits(task, config, target, true).bytes);
      if (std::cmp_less_equal(launches.workspace_bytes, limit)) return launches;
    }
  }
  return plan_plainly(task, choose_schedule(task, config, target), target);
}

}  // namespace treefold::gpu
