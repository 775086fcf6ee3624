#include "tune/scratch_layout.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/integers.hpp"
#include "core/memory.hpp"
#include "tune/policy.hpp"

namespace treefold::tune {
namespace {

/// The smallest value that is at least `least` and equals `like` modulo `max_alignment`, so that it
/// has the same alignment.
std::int64_t congruent(std::int64_t least, std::int64_t like) {
  return least + ((like - least) & (max_alignment - 1));
}

/// Strides for `shape` that imitate those of `own`: the same order of axes, signs and alignments,
/// but no wide gaps.
Dims compact_strides(const TensorView& own, const Dims& shape) {
  const std::int64_t size = size_of(own.dtype);
  Dims strides = own.byte_strides;
  Dims order = Dims::filled(shape.size(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](auto axis) { return std::abs(strides[axis]); });

  std::int64_t old_extent = size;
  std::int64_t extent = size;
  for (const std::int64_t axis : order) {
    const std::int64_t old_stride = std::abs(strides[axis]);
    if (old_stride == 0) continue;
    const std::int64_t gap =
        std::clamp<std::int64_t>(old_stride - old_extent, 0, scratch_policy.max_gap_bytes);
    const std::int64_t stride = congruent(extent + gap, old_stride);
    strides[axis] = strides[axis] < 0 ? -stride : stride;
    old_extent += old_stride * (own.shape[axis] - 1);
    extent += stride * (shape[axis] - 1);
  }
  return strides;
}

/// Halves one axis. The outermost in memory goes first, since that leaves the pattern of accesses
/// as it was. Once that one is short, the longest axis is halved instead.
void halve(Dims& shape, const Dims& main_strides) {
  const auto* outermost =
      std::ranges::max_element(main_strides, {}, [](auto stride) { return std::abs(stride); });
  std::int64_t* length = &shape[outermost - main_strides.begin()];
  if (*length < scratch_policy.min_halved_length) length = std::ranges::max_element(shape);
  *length = *length > 4 * max_alignment ? congruent(*length / 2, *length) : ceil_div(*length, 2);
}

/// Fills in the views and their sizes, and returns the bytes that count against the limit.
std::int64_t place_operands(const graph::TaskInfo& task, const Dims& shape,
                            ScratchLayout& scratch) {
  std::int64_t total = 0;
  for (int i = 0; i < std::ssize(task.operands); ++i) {
    const graph::TaskOperand& operand = task.operands[i];
    TensorView view = operand.view;
    for (int axis = 0; axis < shape.size(); ++axis) {
      view.shape[axis] = std::min(view.shape[axis], shape[axis]);
    }
    view.byte_strides = compact_strides(operand.view, view.shape);
    const ByteRange range = byte_range(view);
    const std::int64_t offset = congruent(-range.begin, operand.alignment);
    view.data = advance(nullptr, offset);
    scratch.views.push_back(view);
    scratch.bytes.push_back(round_up(offset + range.end, max_alignment));
    total += scratch.bytes.back() * (i < task.inputs ? 1 : 2);
  }
  return total;
}

}  // namespace

ScratchLayout make_scratch_layout(const graph::Task& task, std::int64_t max_bytes,
                                  std::int64_t elements_per_byte) {
  const graph::TaskInfo real = task.info();
  for (Dims shape = real.shape;; halve(shape, real.operands[real.main].view.byte_strides)) {
    if (element_count(shape) > max_bytes * elements_per_byte) continue;
    ScratchLayout scratch;
    if (place_operands(real, shape, scratch) > max_bytes) continue;
    scratch.task = task.with_operands(shape, real.reduced, scratch.views);
    scratch.info = scratch.task.info();
    return scratch;
  }
}

std::int64_t bytes_moved(const graph::TaskInfo& task) {
  std::int64_t bytes = 0;
  for (const graph::TaskOperand& operand : task.operands) {
    bytes += distinct_elements(operand.view.shape, operand.view.byte_strides) *
             size_of(operand.view.dtype);
  }
  return bytes;
}

}  // namespace treefold::tune
