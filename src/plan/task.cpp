// Sorts and merges a task's axes, and classifies the result.
#include "plan/task.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "plan/stages.hpp"

namespace treefold::plan {
namespace {

/// One axis of the domain, with each operand's stride along it.
struct Axis {
  std::int64_t length;
  std::vector<std::int64_t> strides;
};
using AxisList = std::vector<Axis>;

/// How far apart neighbours lie. A broadcast axis moves nowhere, so it ranks as the sparsest.
std::int64_t spacing(std::int64_t stride) {
  return stride == 0 ? std::numeric_limits<std::int64_t>::max() : std::abs(stride);
}

AxisList gather(const Dims& shape, AxisSet chosen, std::span<const TensorView> operands) {
  AxisList axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!chosen[axis] || shape[axis] == 1) continue;
    Axis& added = axes.emplace_back(Axis{shape[axis], {}});
    for (const TensorView& view : operands) added.strides.push_back(view.byte_strides[axis]);
  }
  return axes;
}

/// Reverses and sorts axes so that the main operand is walked forwards through memory.
void follow_memory(AxisList& axes, Layout& layout) {
  for (Axis& axis : axes) {
    if (axis.strides[layout.main] >= 0) continue;
    for (std::size_t i = 0; i < axis.strides.size(); ++i) {
      layout.operands[i].offset += (axis.length - 1) * axis.strides[i];
      axis.strides[i] = -axis.strides[i];
    }
  }
  std::stable_sort(axes.begin(), axes.end(), [&](const Axis& a, const Axis& b) {
    return spacing(a.strides[layout.main]) > spacing(b.strides[layout.main]);
  });
}

bool continues(const Axis& outer, const Axis& inner) {
  for (std::size_t i = 0; i < outer.strides.size(); ++i) {
    std::int64_t step = 0;
    if (__builtin_mul_overflow(inner.strides[i], inner.length, &step)) return false;
    if (outer.strides[i] != step) return false;
  }
  return true;
}

/// Merges neighbouring axes, and writes their lengths and each operand's strides.
Dims merge(const AxisList& axes, std::vector<Operand>& operands, Dims Operand::* strides) {
  AxisList merged;
  for (const Axis& axis : axes) {
    if (merged.empty() || !continues(merged.back(), axis)) {
      merged.push_back(axis);
    } else {
      merged.back() = {merged.back().length * axis.length, axis.strides};
    }
  }
  if (merged.empty()) merged.push_back({1, std::vector<std::int64_t>(operands.size())});
  Dims lengths;
  for (const Axis& axis : merged) {
    lengths.push_back(axis.length);
    for (std::size_t i = 0; i < operands.size(); ++i)
      (operands[i].*strides).push_back(axis.strides[i]);
  }
  return lengths;
}

void apply(Window window, Layout& layout) {
  ensure(window.first >= 0 && window.length > 0 && window.length <= layout.length - window.first,
         "a window must lie inside the row");
  layout.length = window.length;
  if (layout.reduced.size() > 1) {
    layout.first = window.first;
    return;
  }
  layout.reduced[0] = window.length;
  for (Operand& operand : layout.operands)
    operand.offset += window.first * operand.reduced_strides[0];
}

LayoutClass classify(const Layout& layout) {
  if (layout.length == 1 && layout.reduced.size() == 1) return LayoutClass::Elementwise;
  const Operand& main = layout.operands[layout.main];
  const Dims& along = main.reduced_strides;
  const int densest = densest_axis(along);
  if (spacing(main.kept_strides.back()) < spacing(along[densest])) return LayoutClass::Columns;
  return densest == along.size() - 1 ? LayoutClass::Rows : LayoutClass::Transposed;
}

/// `operands` all have the domain's shape, which is not empty.
Layout make_layout(std::span<const TensorView> operands, AxisSet reduced, int main, bool any_order,
                   std::optional<Window> window) {
  const Dims& shape = operands[0].shape;
  Layout layout{.operands = std::vector<Operand>(operands.size()), .main = main};
  AxisList kept_axes = gather(shape, ~reduced, operands);
  AxisList reduced_axes = gather(shape, reduced, operands);
  follow_memory(kept_axes, layout);
  if (any_order) follow_memory(reduced_axes, layout);
  layout.kept = merge(kept_axes, layout.operands, &Operand::kept_strides);
  layout.reduced = merge(reduced_axes, layout.operands, &Operand::reduced_strides);
  layout.rows = element_count(layout.kept);
  layout.length = element_count(layout.reduced);
  if (window) apply(*window, layout);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Operand& operand = layout.operands[i];
    operand.alignment = alignment_of(advance(operands[i].data, operand.offset));
    operand.byte_swapped = operands[i].byte_swapped && size_of(operands[i].dtype) > 1;
  }
  layout.kind = classify(layout);
  return layout;
}

std::int64_t distinct(const Dims& lengths, const Dims& strides) {
  std::int64_t count = 1;
  for (int axis = 0; axis < lengths.size(); ++axis) count *= strides[axis] != 0 ? lengths[axis] : 1;
  return count;
}

bool allows_any_order(const Graph& graph) {
  for (Value value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    if (node.op == Op::Position) return false;
    if (node.op == Op::Fold && !numerics::is_orderless(node.combiner(), node.type)) return false;
  }
  return true;
}

Task make_task_without_positions(const Graph& graph, const Dims& rows, AxisSet reduced,
                                 std::span<const TensorView> operands) {
  std::vector<TensorView> kept;
  std::vector<int> dropped;
  for (int i = 0; i < graph.operand_count(); ++i) {
    if (graph.operand_scope(i) == Scope::Row) {
      kept.push_back(operands[i]);
    } else if (i < std::ssize(graph.inputs())) {
      kept.push_back(TensorView::contiguous(operands[i].data, operands[i].dtype, {}));
    } else {
      dropped.push_back(i);
    }
  }
  Task task = make_task(without_positions(graph), rows, reduced, kept);
  task.layout.dropped = dropped;
  return task;
}

}  // namespace

int densest_axis(const Dims& strides) {
  int densest = strides.size() - 1;
  for (int axis = 0; axis < strides.size(); ++axis) {
    if (spacing(strides[axis]) < spacing(strides[densest])) densest = axis;
  }
  return densest;
}

int Layout::densest_reduced_axis() const { return densest_axis(operands[main].reduced_strides); }

std::int64_t Layout::positions_after(int axis) const {
  std::int64_t positions = 1;
  while (++axis < reduced.size()) positions *= reduced[axis];
  return positions;
}

std::vector<bool> used_operands(const Graph& graph) {
  std::vector<Value> roots;
  for (const Graph::Output& output : graph.outputs()) roots.push_back(output.value);
  const std::vector<bool> needed = graph.needed_by(roots, true);
  std::vector<bool> used;
  for (const Value input : graph.inputs()) used.push_back(needed[input]);
  used.resize(graph.operand_count(), true);
  return used;
}

Task make_task(const Graph& graph, const Dims& shape, AxisSet reduced,
               std::span<const TensorView> operands, std::optional<Window> window) {
  ensure(std::ssize(operands) == graph.operand_count(), "a task needs one view per operand");
  const Dims rows = reduced_shape(shape, reduced, true);
  if (graph.outputs().empty() || element_count(rows) == 0) return {graph.pruned(), {}};
  if (element_count(shape) == 0) return make_task_without_positions(graph, rows, reduced, operands);

  Task task{graph.pruned(), {}};
  const std::vector<bool> used = used_operands(task.graph);
  std::vector<TensorView> views;
  int main = 0;
  std::pair<std::int64_t, int> greatest{-1, 0};
  for (int i = 0; i < graph.operand_count(); ++i) {
    ensure(operands[i].dtype == graph.operand_type(i), "a view must have its operand's type");
    const bool per_row = graph.operand_scope(i) == Scope::Row;
    TensorView& view =
        views.emplace_back(operands[i].broadcast_to(per_row ? rows : shape).broadcast_to(shape));
    if (!used[i]) view.byte_strides = Dims::filled(shape.size(), 0);  // So that it blocks no merge.
    const bool is_input = i < std::ssize(graph.inputs());
    const std::pair weight{distinct(shape, view.byte_strides), is_input ? size_of(view.dtype) : 0};
    if (used[i] && weight > greatest) std::tie(main, greatest) = std::pair(i, weight);
  }
  task.layout = make_layout(views, reduced, main, !window && allows_any_order(task.graph), window);
  return task;
}

std::int64_t bytes_moved(const Task& task) {
  const Layout& layout = task.layout;
  const std::vector<bool> used = used_operands(task.graph);
  std::int64_t bytes = 0;
  for (int i = 0; i < std::ssize(layout.operands); ++i) {
    if (!used[i]) continue;
    const Operand& operand = layout.operands[i];
    bytes += distinct(layout.kept, operand.kept_strides) *
             std::min(layout.length, distinct(layout.reduced, operand.reduced_strides)) *
             size_of(task.graph.operand_type(i));
  }
  return bytes;
}

Layout make_topk_layout(std::span<const TensorView> operands, int axis) {
  if (operands[1].size() == 0) return {};
  std::vector<TensorView> views(operands.begin(), operands.end());
  for (TensorView& view : views) view.shape = operands[0].shape;
  return make_layout(views, AxisSet().set(axis), 0, false, std::nullopt);
}

std::string_view to_string(LayoutClass kind) {
  constexpr std::array names{"empty", "elementwise", "rows", "columns", "transposed"};
  return names[static_cast<int>(kind)];
}

std::string to_string(const Layout& layout) {
  if (layout.kind == LayoutClass::Empty) return "nothing to write";
  const Operand& main = layout.operands[layout.main];
  return fmt::format("kept {} with byte strides {}; reduced {} with byte strides {}; aligned to {}",
                     to_string(layout.kept), to_string(main.kept_strides),
                     to_string(layout.reduced), to_string(main.reduced_strides), main.alignment);
}

}  // namespace treefold::plan
