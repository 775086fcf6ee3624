#include "tune/scratch_layout.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold::tune {
namespace {

/// A wider gap than a cache line costs no more to cross.
constexpr std::int64_t max_gap_bytes = 128;

/// The kept axes and then the reduced ones, without those of length 1.
struct Domain {
  Dims shape;
  AxisSet reduced;
  std::vector<Dims> strides;  ///< Of each operand.
};

Domain domain_of(const plan::Layout& layout) {
  Domain domain{.strides = std::vector<Dims>(layout.operands.size())};
  const auto add = [&](const Dims& lengths, Dims plan::Operand::* strides, bool reduced) {
    for (int axis = 0; axis < lengths.size(); ++axis) {
      if (lengths[axis] == 1) continue;
      domain.reduced[domain.shape.size()] = reduced;
      domain.shape.push_back(lengths[axis]);
      for (std::size_t i = 0; i < layout.operands.size(); ++i) {
        domain.strides[i].push_back((layout.operands[i].*strides)[axis]);
      }
    }
  };
  // Under a window, the outermost reduced axis keeps only as much as the window covers.
  Dims reduced = layout.reduced;
  reduced[0] = ceil_div(layout.length, element_count(reduced) / reduced[0]);
  add(layout.kept, &plan::Operand::kept_strides, false);
  add(reduced, &plan::Operand::reduced_strides, true);
  return domain;
}

/// The least value from `least` up that has the remainder of `like`, and so its alignment.
std::int64_t congruent(std::int64_t least, std::int64_t like) {
  return least + ((like - least) & (max_alignment - 1));
}

/// Strides for `shape` in the order, and with the signs and alignments, of an operand's own.
Dims compact_strides(const Domain& domain, int operand, const Dims& shape, std::int64_t size) {
  Dims strides = domain.strides[operand];
  Dims order = Dims::filled(shape.size(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](auto axis) { return std::abs(strides[axis]); });

  std::int64_t old_extent = size;
  std::int64_t extent = size;
  for (const std::int64_t axis : order) {
    const std::int64_t old_stride = std::abs(strides[axis]);
    if (old_stride == 0) continue;
    const std::int64_t gap = std::clamp<std::int64_t>(old_stride - old_extent, 0, max_gap_bytes);
    const std::int64_t stride = congruent(extent + gap, old_stride);
    strides[axis] = strides[axis] < 0 ? -stride : stride;
    old_extent += old_stride * (domain.shape[axis] - 1);
    extent += stride * (shape[axis] - 1);
  }
  return strides;
}

/// Cutting the axis that is outermost in memory leaves the pattern of accesses as it was, so that
/// one goes first, while it is long enough to keep the device busy.
void halve(Dims& shape, const Dims& main_strides) {
  const auto* outermost =
      std::ranges::max_element(main_strides, {}, [](auto stride) { return std::abs(stride); });
  std::int64_t* length = &shape[outermost - main_strides.begin()];
  if (*length < 2048) length = std::ranges::max_element(shape);
  *length = *length > 4 * max_alignment ? congruent(*length / 2, *length) : ceil_div(*length, 2);
}

/// Fills in the views and their sizes, and returns the bytes that count against the limit.
std::int64_t place_operands(const plan::Task& task, const Domain& domain, const Dims& shape,
                            ScratchLayout& scratch) {
  std::int64_t total = 0;
  for (int i = 0; i < task.graph.operand_count(); ++i) {
    const plan::Operand& operand = task.layout.operands[i];
    const DType type = task.graph.operand_type(i);
    const bool per_row = task.graph.operand_scope(i) == plan::Scope::Row;
    TensorView view{.dtype = type,
                    .shape = per_row ? reduced_shape(shape, domain.reduced, true) : shape,
                    .byte_strides = compact_strides(domain, i, shape, size_of(type)),
                    .byte_swapped = operand.byte_swapped};
    const ByteRange range = byte_range(view);
    const std::int64_t offset = congruent(-range.begin, operand.alignment);
    view.data = advance(nullptr, offset);
    scratch.views.push_back(view);
    scratch.bytes.push_back(round_up(offset + range.end, max_alignment));
    total += scratch.bytes.back() * (i < std::ssize(task.graph.inputs()) ? 1 : 2);
  }
  return total;
}

}  // namespace

ScratchLayout make_scratch_layout(const plan::Task& task, std::int64_t max_bytes) {
  const Domain domain = domain_of(task.layout);
  for (Dims shape = domain.shape;; halve(shape, domain.strides[task.layout.main])) {
    if (element_count(shape) > max_bytes) continue;
    ScratchLayout scratch;
    if (place_operands(task, domain, shape, scratch) > max_bytes) continue;
    scratch.task = plan::make_task(task.graph, shape, domain.reduced, scratch.views);
    return scratch;
  }
}

}  // namespace treefold::tune
