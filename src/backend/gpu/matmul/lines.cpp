#include "backend/gpu/matmul/lines.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold::gpu::matmul {
namespace {

/// The copy engine's coordinates are 32-bit and signed, and a box may reach past the tensor.
constexpr std::int64_t max_map_length = std::int64_t{1} << 30;
constexpr std::int64_t max_map_stride = std::int64_t{1} << 39;

/// Packed lines start on cache lines, unless they are shorter than one.
constexpr std::int64_t cache_line_bytes = 128;

struct Axis {
  std::int64_t length;
  std::int64_t stride;
};

Lines make_lines(const graph::MatmulTask& task, const graph::MatrixOperand& operand, Axis across,
                 Axis along) {
  Lines lines{.element_bytes = size_of(operand.type),
              .alignment = operand.alignment,
              .byte_swapped = operand.byte_swapped,
              .count = across.length,
              .length = along.length,
              .pitch = across.stride,
              .step = along.stride,
              .batch = task.batch,
              .batch_strides = operand.batch_strides};
  for (int axis = 0; axis < lines.batch.size(); ++axis) {
    if (lines.batch_strides[axis] == 0) lines.batch[axis] = 1;
  }
  return lines;
}

Lines factor_lines(const graph::MatmulTask& task, const graph::MatrixOperand& operand, Axis other,
                   Axis k) {
  const bool is_k_major =
      other.stride == 0 || (k.stride != 0 && std::abs(k.stride) <= std::abs(other.stride));
  Lines lines = make_lines(task, operand, is_k_major ? other : k, is_k_major ? k : other);
  lines.is_k_major = is_k_major;
  return lines;
}

std::int64_t batch_span(const Lines& lines) {
  std::int64_t last = 0;
  for (int axis = 0; axis < lines.batch.size(); ++axis) {
    last += (lines.batch[axis] - 1) * lines.batch_strides[axis];
  }
  return last / lines.batch_unit() + 1;
}

}  // namespace

bool Lines::is_regular() const {
  const auto is_aligned = [](std::int64_t stride) {
    return stride >= 0 && stride % max_alignment == 0;
  };
  return !byte_swapped && alignment >= max_alignment && (length == 1 || step == element_bytes) &&
         (count == 1 || pitch >= length * element_bytes) && is_aligned(pitch) &&
         std::ranges::all_of(batch_strides, is_aligned);
}

bool Lines::fits_tensor_map() const {
  return is_regular() && std::max({count, length, batch_span(*this)}) <= max_map_length &&
         std::max(pitch, batch_unit()) <= max_map_stride;
}

Lines Lines::packed() const {
  Lines copy = *this;
  const std::int64_t bytes = length * element_bytes;
  copy.alignment = max_alignment;
  copy.byte_swapped = false;
  copy.step = element_bytes;
  copy.pitch = round_up(bytes, bytes > cache_line_bytes ? cache_line_bytes : max_alignment);
  std::int64_t stride = element_count({count, copy.pitch});
  for (int axis = batch.size() - 1; axis >= 0; --axis) {
    copy.batch_strides[axis] = batch[axis] == 1 ? 0 : stride;
    stride = element_count({stride, batch[axis]});
  }
  return copy;
}

std::int64_t Lines::packed_bytes() const { return element_count(batch) * count * packed().pitch; }

std::int64_t Lines::batch_unit() const {
  std::int64_t unit = 0;
  for (const std::int64_t stride : batch_strides) unit = std::gcd(unit, stride);
  return unit == 0 ? max_alignment : unit;
}

BoxedTensor Lines::boxed(int box_line_bytes, int box_lines) const {
  const auto wide = [](std::int64_t value) { return static_cast<std::uint64_t>(value); };
  return {.element_bytes = element_bytes,
          .lengths = {wide(length), wide(count), wide(batch_span(*this))},
          .strides = {wide(count == 1 ? packed().pitch : pitch), wide(batch_unit())},
          .box = {static_cast<std::uint32_t>(box_line_bytes / element_bytes),
                  static_cast<std::uint32_t>(box_lines), 1}};
}

Lines lines_of_a(const graph::MatmulTask& task) {
  return factor_lines(task, task.a, {task.m, task.a.row_stride}, {task.k, task.a.column_stride});
}

Lines lines_of_b(const graph::MatmulTask& task) {
  return factor_lines(task, task.b, {task.n, task.b.column_stride}, {task.k, task.b.row_stride});
}

Lines lines_of_result(const graph::MatmulTask& task) {
  return make_lines(task, task.result, {task.m, task.result.row_stride},
                    {task.n, task.result.column_stride});
}

}  // namespace treefold::gpu::matmul
