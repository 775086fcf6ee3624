#include "graph/layout.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>

#include "core/fail.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold::graph {
namespace {

/// One axis of the domain, with each operand's stride along it.
struct DomainAxis {
  std::int64_t length;
  std::vector<std::int64_t> strides;
};
using AxisList = std::vector<DomainAxis>;

/// How far apart neighbours lie. A broadcast axis moves nowhere, so it ranks as the sparsest.
std::int64_t spacing(std::int64_t stride) {
  return stride == 0 ? std::numeric_limits<std::int64_t>::max() : std::abs(stride);
}

/// The axes in `chosen`, apart from those of length 1.
AxisList chosen_axes(const Dims& shape, AxisSet chosen, std::span<const TensorView> operands) {
  AxisList axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!chosen[axis] || shape[axis] == 1) continue;
    DomainAxis& added = axes.emplace_back(DomainAxis{shape[axis], {}});
    for (const TensorView& view : operands) added.strides.push_back(view.byte_strides[axis]);
  }
  return axes;
}

/// Reverses and sorts axes so that the main operand is walked forwards through memory.
void follow_memory(AxisList& axes, Layout& layout) {
  for (DomainAxis& axis : axes) {
    if (axis.strides[layout.main] >= 0) continue;
    for (std::size_t i = 0; i < axis.strides.size(); ++i) {
      layout.operands[i].offset += (axis.length - 1) * axis.strides[i];
      axis.strides[i] = -axis.strides[i];
    }
  }
  std::stable_sort(axes.begin(), axes.end(), [&](const DomainAxis& a, const DomainAxis& b) {
    return spacing(a.strides[layout.main]) > spacing(b.strides[layout.main]);
  });
}

/// Whether, in every operand, a step along `outer` goes on where a whole run of `inner` ends.
bool can_merge(const DomainAxis& outer, const DomainAxis& inner) {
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
  for (const DomainAxis& axis : axes) {
    if (merged.empty() || !can_merge(merged.back(), axis)) {
      merged.push_back(axis);
    } else {
      merged.back() = {merged.back().length * axis.length, axis.strides};
    }
  }
  if (merged.empty()) merged.push_back({1, std::vector<std::int64_t>(operands.size())});
  Dims lengths;
  for (const DomainAxis& axis : merged) {
    lengths.push_back(axis.length);
    for (std::size_t i = 0; i < operands.size(); ++i)
      (operands[i].*strides).push_back(axis.strides[i]);
  }
  return lengths;
}

void apply_window(Window window, Layout& layout) {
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
  const Dims& strides = main.reduced_strides;
  const int densest = densest_axis(strides);
  if (spacing(main.kept_strides.back()) < spacing(strides[densest])) return LayoutClass::Columns;
  return densest == strides.size() - 1 ? LayoutClass::Rows : LayoutClass::Transposed;
}

}  // namespace

Layout make_layout(std::span<const TensorView> operands, AxisSet reduced, int main, bool any_order,
                   std::optional<Window> window) {
  const Dims& shape = operands[0].shape;
  Layout layout{.operands = std::vector<Operand>(operands.size()), .main = main};
  AxisList kept_axes = chosen_axes(shape, ~reduced, operands);
  AxisList reduced_axes = chosen_axes(shape, reduced, operands);
  follow_memory(kept_axes, layout);
  if (any_order) follow_memory(reduced_axes, layout);
  layout.kept = merge(kept_axes, layout.operands, &Operand::kept_strides);
  layout.reduced = merge(reduced_axes, layout.operands, &Operand::reduced_strides);
  layout.rows = element_count(layout.kept);
  layout.length = element_count(layout.reduced);
  if (window) apply_window(*window, layout);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Operand& operand = layout.operands[i];
    operand.alignment = alignment_of(advance(operands[i].data, operand.offset));
    operand.byte_swapped = operands[i].byte_swapped && size_of(operands[i].dtype) > 1;
  }
  layout.kind = classify(layout);
  return layout;
}

TaskInfo layout_info(const Layout& layout, std::span<const OperandType> operands) {
  TaskInfo info{.layout_class = to_string(layout.kind),
                .layout = to_string(layout),
                .main = layout.main,
                .dropped = layout.dropped};
  if (layout.kind == LayoutClass::Empty) return info;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Operand& operand = layout.operands[i];
    const TensorView view{.dtype = operands[i].type, .byte_swapped = operand.byte_swapped};
    info.operands.push_back({view, operand.offset, operand.alignment});
  }
  const auto add_axis = [&](std::int64_t length, bool reduced, int axis) {
    info.reduced[info.shape.size()] = reduced;
    info.shape.push_back(length);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const Operand& operand = layout.operands[i];
      TensorView& view = info.operands[i].view;
      view.shape.push_back(reduced ? operands[i].row_length.value_or(length) : length);
      view.byte_strides.push_back((reduced ? operand.reduced_strides : operand.kept_strides)[axis]);
    }
  };
  // Under a window, the outermost reduced axis keeps only as much as the window covers.
  Dims reduced = layout.reduced;
  reduced[0] = ceil_div(layout.length, layout.positions_after(0));
  for (int axis = 0; axis < layout.kept.size(); ++axis) {
    if (layout.kept[axis] > 1) add_axis(layout.kept[axis], false, axis);
  }
  for (int axis = 0; axis < reduced.size(); ++axis) {
    if (reduced[axis] > 1) add_axis(reduced[axis], true, axis);
  }
  return info;
}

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

}  // namespace treefold::graph
