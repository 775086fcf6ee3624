#include "backend/gpu/schedule/launches.hpp"

#include <utility>

#include "backend/gpu/schedule/policy.hpp"
#include "core/memory.hpp"
#include "graph/split.hpp"

namespace treefold::gpu {
namespace {

using graph::Scope;

constexpr LaunchPolicy policy{};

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

class Planner {
 public:
  Planner(const graph::FoldTask& task, const Target& target) : task_(task), target_(target) {}

  Launches plan(const Schedule& schedule) {
    const graph::Graph& graph = task_.graph;
    const int inputs = static_cast<int>(graph.inputs().size());
    if (schedule.pieces == 1 || graph.rounds() == 0) {
      over_positions(graph, callers(0, graph.operand_count()), schedule);
      return std::move(launches_);
    }

    Bindings known = callers(0, inputs);
    for (int round = 1; round <= graph.rounds(); ++round) {
      const Bindings pieces = reserve(round, schedule.pieces, merges_across(schedule));
      over_positions(graph::graph_for_piece(graph, round), known + pieces, schedule);
      const bool is_last = round == graph.rounds();
      const Bindings states =
          is_last && !graph.has_element_output() ? Bindings{} : reserve(round, 1, true);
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
    return std::move(launches_);
  }

 private:
  /// Whether the states of neighbouring rows, rather than of one row's pieces, lie side by side.
  bool merges_across(const Schedule& split) const {
    return split.mapping == Mapping::Columns &&
           task_.layout.kept.back() >= policy.rows_per_piece * split.pieces;
  }

  Bindings callers(int begin, int end) const {
    Bindings bindings;
    for (int i = begin; i < end; ++i) bindings.push_back({i, task_.layout.operands[i]});
    return bindings;
  }

  Bindings outputs(Scope scope) const {
    Bindings bindings =
        callers(static_cast<int>(task_.graph.inputs().size()), task_.graph.operand_count());
    std::erase_if(bindings,
                  [&](const Binding& b) { return task_.graph.operand_scope(b.pointer) != scope; });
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
      bindings.push_back({task_.graph.operand_count(), operand,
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
      spec.follows = spec.leads = graph::bytes_moved(task_) <= CommonPolicy{}.small_task_bytes;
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
  const Target& target_;
  Launches launches_;
};

}  // namespace

Launches plan_launches(const graph::FoldTask& task, const Schedule& schedule,
                       const Target& target) {
  return Planner(task, target).plan(schedule);
}

}  // namespace treefold::gpu
