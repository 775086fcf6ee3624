#include "backend/cpu/schedule/split_reduce.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

#include "backend/cpu/schedule/composite.hpp"
#include "backend/cpu/schedule/policy.hpp"
#include "backend/cpu/schedule/skewed_columns.hpp"
#include "backend/cpu/schedule/split_points.hpp"
#include "backend/cpu/tile/executable.hpp"
#include "backend/cpu/tile/folds.hpp"
#include "graph/split.hpp"

namespace treefold::cpu {
namespace {

using backend::Executable;
using graph::Graph;
using graph::Op;
using graph::Value;

/// Whether positions serve only as the indices of arg-extrema, which can be offset afterwards.
bool has_movable_positions(const Graph& graph) {
  const auto is_position = [&](Value value) {
    return value != graph::no_value && graph[value].op == Op::Position;
  };
  for (Value value = 0; value < graph.size(); ++value) {
    const graph::Node& node = graph[value];
    const bool is_arg_fold = node.op == Op::Fold && is_arg(node.combiner());
    if (is_arg_fold ? is_position(node.args[0]) : std::ranges::any_of(node.args, is_position)) {
      return false;
    }
  }
  return true;
}

/// One field of the state list. A count that follows from a subtree's length is not stored.
struct Field {
  Value fold;
  int index;
  DType type;
  bool is_stored;
};

std::vector<Field> fields_of(const Graph& graph) {
  std::vector<Field> fields;
  for (const Value fold : graph.folds()) {
    for (int i = 0; i < numerics::field_count(graph[fold].combiner()); ++i) {
      fields.push_back(
          {fold, i, graph[graph[fold].args[i]].type, i < 2 || !counts_every_position(graph, fold)});
    }
  }
  return fields;
}

std::vector<DType> stored_types(const Graph& graph) {
  std::vector<DType> types;
  for (const Field& field : fields_of(graph)) {
    if (field.is_stored) types.push_back(field.type);
  }
  return types;
}

/// Folds a subtree to its stored fields.
Graph subtree_graph(const Graph& graph, std::int64_t length) {
  const Graph part = graph::graph_for_piece(graph, 1, 0, length);
  Graph subtree;
  std::vector<Value> copies(part.size(), graph::no_value);
  for (const Value input : part.inputs()) {
    copies[input] = subtree.input(part[input].type, part[input].scope);
  }
  for (auto output = part.outputs().begin(); const Field& field : fields_of(graph)) {
    if (field.is_stored) subtree.output(subtree.import(part, output->value, copies));
    ++output;
  }
  return subtree;
}

/// Merges the subtrees' states and finishes. Their indices count from each subtree's start.
Graph merge_graph(const Graph& graph, std::int64_t length, std::int64_t subtree) {
  const Graph part = graph::graph_for_merge_and_finish(graph, length);
  Graph rest;
  std::vector<Value> copies(part.size(), graph::no_value);
  auto input = part.inputs().begin();
  for (const Value own : graph.inputs()) {
    copies[*input++] = rest.input(graph[own].type, graph[own].scope);
  }
  const Value full = rest.constant_bits(DType::Int64, subtree);
  const Value start = rest.map(Op::Mul, rest.position(), full);
  const Value left = rest.map(Op::Sub, rest.constant_bits(DType::Int64, length), start);
  const Value count = length % subtree == 0 ? full : rest.map(Op::Min, left, full);
  for (const auto& [fold, index, type, is_stored] : fields_of(graph)) {
    Value& copy = copies[*input++];
    copy = is_stored ? rest.input(type) : count;
    if (graph[graph[fold].args[index]].op == Op::Position) copy = rest.map(Op::Add, copy, start);
  }
  for (const Graph::Output& output : part.outputs().first(graph.outputs().size())) {
    rest.output(rest.import(part, output.value, copies));
  }
  if (const auto& alarm = part.alarm())
    rest.set_alarm({rest.import(part, alarm->condition, copies), alarm->flag});
  return rest.pruned();
}

/// An operand over the kept axes and then the reduced ones, with the axis of `point` made two.
TensorView view_of(const graph::FoldTask& task, int index, SplitPoint point) {
  const graph::Layout& layout = task.layout;
  const graph::Operand& operand = layout.operands[index];
  TensorView view{.dtype = task.graph.operand_type(index),
                  .shape = layout.kept,
                  .byte_strides = operand.kept_strides,
                  .byte_swapped = operand.byte_swapped};
  if (task.graph.operand_scope(index) == graph::Scope::Row) return view;
  for (int axis = 0; axis < layout.reduced.size(); ++axis) {
    const std::int64_t inner = axis == point.axis ? point.length : 1;
    view.shape.push_back(layout.reduced[axis] / inner);
    view.byte_strides.push_back(operand.reduced_strides[axis] * inner);
    if (axis != point.axis) continue;
    view.shape.push_back(inner);
    view.byte_strides.push_back(operand.reduced_strides[axis]);
  }
  return view;
}

/// Reduces the axes from `first_reduced` on. Views are padded with last axes of length 1.
graph::FoldTask make_subtask(const Graph& graph, const Dims& shape, int first_reduced,
                             std::vector<TensorView> views) {
  for (TensorView& view : views) {
    while (view.rank() < shape.size()) {
      view.shape.push_back(1);
      view.byte_strides.push_back(0);
    }
  }
  return graph::make_fold_task(graph, shape, every_axis(shape.size()) & ~every_axis(first_reduced),
                               views);
}

Dims first_of(const Dims& dims, int count) { return Dims(std::span(dims.begin(), count)); }

/// A dense array over the first `rank` axes of `like`, which has them in the same order in memory.
TensorView array_like(const TensorView& like, int rank, DType type) {
  TensorView array = TensorView::contiguous(nullptr, type, first_of(like.shape, rank));
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, {}, [&](int axis) { return std::abs(like.byte_strides[axis]); });
  std::int64_t stride = size_of(type);
  for (const int axis : axes) {
    array.byte_strides[axis] = std::exchange(stride, stride * array.shape[axis]);
  }
  return array;
}

/// From the inputs to the `arrays` of states.
graph::FoldTask subtree_task(const graph::FoldTask& task, SplitPoint point,
                             std::span<const TensorView> arrays) {
  const auto& [graph, layout] = task;
  const auto inputs = static_cast<int>(graph.inputs().size());
  std::vector<TensorView> views;
  for (int i = 0; i < inputs; ++i) views.push_back(view_of(task, i, point));
  views.insert(views.end(), arrays.begin(), arrays.end());
  graph::FoldTask part = make_subtask(subtree_graph(graph, layout.length), views[layout.main].shape,
                                      arrays[0].rank(), views);
  for (int i = 0; i < inputs; ++i) part.layout.operands[i].offset += layout.operands[i].offset;
  return part;
}

/// From the inputs of row scope and the `arrays` of states to the outputs.
graph::FoldTask merge_task(const graph::FoldTask& task, std::int64_t subtree,
                           std::span<const TensorView> arrays) {
  const auto& [graph, layout] = task;
  const auto inputs = static_cast<int>(graph.inputs().size());
  std::vector<TensorView> views;
  for (int i = 0; i < graph.operand_count(); ++i) {
    if (i == inputs) views.insert(views.end(), arrays.begin(), arrays.end());
    const bool per_row = graph.operand_scope(i) == graph::Scope::Row;
    views.push_back(per_row ? view_of(task, i, {}) : TensorView{.dtype = graph.operand_type(i)});
  }
  graph::FoldTask part = make_subtask(merge_graph(graph, layout.length, subtree), arrays[0].shape,
                                      layout.kept.size(), views);
  for (int i = 0; i < graph.operand_count(); ++i) {
    part.layout.operands[i < inputs ? i : i + arrays.size()].offset += layout.operands[i].offset;
  }
  return part;
}

/// Its functions keep the arrays of states within `budget` bytes, and give null if they cannot.
class SplitReducer {
 public:
  SplitReducer(const backend::TuningConfig& config, const InstructionSet& isa)
      : config_(config), isa_(isa) {}

  /// Tries, in this order: one split; a split of a slice of the rows at a time, if the states of
  /// all would be too large; two nested splits; and skewed columns.
  std::unique_ptr<Executable> compile(const graph::FoldTask& task, std::int64_t budget) const {
    const auto& [graph, layout] = task;
    if (layout.kept.size() + layout.reduced.size() >= max_rank) return nullptr;
    std::int64_t state_bytes = 0;
    for (const DType field : stored_types(graph)) state_bytes += size_of(field);
    // Subtrees must be long enough to be worth a merge, and to keep their states within the budget.
    const bool is_scattered = layout.kind == graph::LayoutClass::Transposed ||
                              contiguous_bytes(task, 0) < split_policy.scattered_run_bytes;
    const int cost = is_scattered ? split_policy.scattered_merge_cost : split_policy.merge_cost;
    const std::int64_t worthwhile =
        std::clamp<std::int64_t>(cost * state_bytes / size_of(graph.operand_type(layout.main)),
                                 split_policy.min_subtree, split_policy.max_state_ratio * cost);
    const std::int64_t affordable = ceil_div(layout.rows * layout.length * state_bytes, budget);

    const std::int64_t shortest = std::max(worthwhile, affordable);
    std::optional<SplitPoint> direct = split_for_locality(task, shortest);
    if (!direct) {
      direct = split_for_one_stream(
          task, std::max<std::int64_t>(shortest, split_policy.min_streamed_subtree));
    }
    if (direct) {
      return split_at(task, *direct, [&](const graph::FoldTask& first) {
        return make_executable(first, config_, isa_);
      });
    }
    if (const auto point = split_for_locality(task, worthwhile)) {
      const std::int64_t parts = ceil_div(affordable, point->subtree);
      if (auto sliced = slice(task, parts, budget)) return sliced;
      // Where there are too few rows to slice, long subtrees take their place.
      const SplitPoint outer = longest_split(task, layout.length / (2 * parts));
      const auto again = [&](const graph::FoldTask& first) {
        return compile(first, budget - budget / split_policy.outer_budget_divisor);
      };
      if (auto nested = outer.subtree >= split_policy.outer_budget_divisor * affordable
                            ? split_at(task, outer, again)
                            : nullptr) {
        return nested;
      }
    }
    const auto skewed = choose_skewed_columns(task, isa_, affordable);
    return skewed ? skew(task, *skewed) : nullptr;
  }

 private:
  template <typename Compile>
  std::unique_ptr<Executable> split_at(const graph::FoldTask& task, SplitPoint point,
                                       Compile compile_first) const {
    const TensorView main = view_of(task, task.layout.main, point);
    std::vector<TensorView> arrays;
    for (const DType type : stored_types(task.graph)) {
      arrays.push_back(array_like(main, task.layout.kept.size() + point.axis + 1, type));
    }
    auto first = compile_first(subtree_task(task, point, arrays));
    return first ? finish(task, "split-reduce-", std::move(first), point.subtree, arrays) : nullptr;
  }

  std::unique_ptr<Executable> skew(const graph::FoldTask& task, SkewedColumns skewed) const {
    const std::int64_t subtree = skewed.subtree;
    Dims shape = task.layout.kept;
    shape.push_back(ceil_div(task.layout.length, subtree));
    std::vector<TensorView> arrays;
    for (const DType type : stored_types(task.graph)) {
      arrays.push_back(TensorView::contiguous(nullptr, type, shape));
    }
    return finish(task, "", compile_skewed_columns(task, skewed, config_, isa_), subtree, arrays);
  }

  std::unique_ptr<Executable> finish(const graph::FoldTask& task, std::string_view prefix,
                                     std::unique_ptr<Executable> first, std::int64_t subtree,
                                     std::span<const TensorView> arrays) const {
    return in_sequence(
        task, prefix, std::move(first), {stored_types(task.graph), arrays[0].size()},
        make_executable(merge_task(task, subtree, arrays), {.threads = config_.threads}, isa_));
  }

  /// Cuts the outermost kept axis into `parts`, or as near as it can.
  std::unique_ptr<Executable> slice(const graph::FoldTask& task, std::int64_t parts,
                                    std::int64_t budget) const {
    const graph::Layout& layout = task.layout;
    int axis = 0;
    while (layout.kept[axis] == 1 && axis + 1 < layout.kept.size()) ++axis;
    const std::int64_t whole = layout.kept[axis];
    const std::int64_t usual = std::max<std::int64_t>(whole / parts, 1);
    if (whole == 1 || usual * layout.operands[layout.main].kept_strides[axis] < long_run_bytes) {
      return nullptr;
    }
    std::vector<Slices> slices;
    for (const auto& [length, count] : {std::pair(usual, whole / usual), {whole % usual, 1}}) {
      if (length == 0) continue;
      graph::FoldTask part = task;
      part.layout.kept[axis] = length;
      part.layout.rows = element_count(part.layout.kept);
      slices.push_back({compile(part, budget), length, count});
      if (!slices.back().executable) return nullptr;
    }
    return in_slices(task, axis, std::move(slices));
  }

  const backend::TuningConfig& config_;
  const InstructionSet& isa_;
};

}  // namespace

std::unique_ptr<Executable> try_split_reduce(const graph::FoldTask& task,
                                             const backend::TuningConfig& config,
                                             const InstructionSet& isa) {
  const auto& [graph, layout] = task;
  if (layout.reduced.size() == 1 || config.strategy || graph.rounds() != 1 ||
      graph.has_element_output() || !has_movable_positions(graph) || layout.is_window()) {
    return nullptr;
  }
  if (layout.kind != graph::LayoutClass::Transposed &&
      graph::bytes_moved(task) < split_policy.min_task_bytes) {
    return nullptr;
  }
  return SplitReducer(config, isa).compile(task, workspace_budget(task));
}

}  // namespace treefold::cpu
