#include "backend/gpu/attention/operands.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold::gpu::attention {
namespace {

using graph::AttentionRole;

static_assert(Spans == graph::attention_roles &&
              Result == static_cast<int>(AttentionRole::Result) &&
              ScoreGradient == static_cast<int>(AttentionRole::ScoreGradient));

/// The copy engine's coordinates are 32-bit and signed.
constexpr std::int64_t max_map_length = (std::int64_t{1} << 31) - 1;
constexpr std::int64_t max_map_stride = std::int64_t{1} << 39;
constexpr int box_columns = 64;

/// The stride of a tensor map's third axis, which steps through the batch, the heads and the rows.
std::int64_t map_unit(const Matrices& matrices) {
  return std::gcd(std::gcd(matrices.strides.batch, matrices.strides.head), matrices.pitch());
}

std::int64_t map_length(const Matrices& matrices) {
  const std::int64_t last = (matrices.batch - 1) * matrices.strides.batch +
                            (matrices.heads - 1) * matrices.strides.head +
                            matrices.rows * matrices.pitch();
  return last / map_unit(matrices) + 1;
}

}  // namespace

std::int64_t Matrices::elements() const { return element_count({batch, heads, rows, columns}); }

bool Matrices::suits_kernels() const {
  const int unit = has_vector_rows ? max_alignment : element_bytes;
  const bool is_aligned =
      alignment >= unit && (strides.batch | strides.head | strides.row) % unit == 0;
  if (byte_swapped || !is_aligned) return false;
  if (!has_vector_rows) return strides.column % unit == 0 && std::in_range<i32>(strides.column);
  return strides.column == element_bytes && columns == packed().columns;
}

bool Matrices::suits_copy_engine() const {
  return suits_kernels() && strides.batch >= 0 && strides.head >= 0 &&
         pitch() >= columns * element_bytes && pitch() <= max_map_stride &&
         map_length(*this) <= max_map_length;
}

Matrices Matrices::packed() const {
  Matrices copy = *this;
  if (has_vector_rows) {
    copy.columns = round_up(std::max<std::int64_t>(columns, 1), max_alignment / element_bytes);
  }
  copy.alignment = max_alignment;
  copy.byte_swapped = false;
  std::int64_t extent = element_bytes;
  const auto next_stride = [&](std::int64_t length) {
    return length == 1 ? 0 : std::exchange(extent, element_count({extent, length}));
  };
  copy.strides.column = next_stride(copy.columns);
  copy.strides.row = next_stride(rows);
  copy.strides.head = next_stride(heads);
  copy.strides.batch = next_stride(batch);
  return copy;
}

BoxedTensor Matrices::boxed(int box_rows) const {
  const auto wide = [](std::int64_t value) { return static_cast<std::uint64_t>(value); };
  return {.element_bytes = element_bytes,
          .lengths = {wide(columns), wide(box_rows), wide(map_length(*this))},
          .strides = {wide(pitch()), wide(map_unit(*this))},
          .box = {box_columns, static_cast<std::uint32_t>(box_rows), 1}};
}

MapSteps Matrices::map_steps(int box_rows) const {
  const auto steps = [&](std::int64_t stride) {
    return static_cast<i32>(stride / map_unit(*this));
  };
  return {steps(strides.batch), steps(strides.head), steps(pitch()), box_rows};
}

Matrices matrices_of(const graph::AttentionTask& task, AttentionRole role) {
  using enum AttentionRole;
  const graph::HeadsOperand& operand = *task[role];
  const Dims shape = task.shape_of(role);
  const bool has_vector_rows = role != Mask && role != LogSum && role != ScoreGradient;
  const auto distinct = [](std::int64_t length, std::int64_t stride) {
    return stride == 0 ? std::min<std::int64_t>(length, 1) : length;
  };
  return {.batch = distinct(shape[0], operand.batch_stride),
          .heads = distinct(shape[1], operand.head_stride),
          .rows = has_vector_rows ? shape[2] : distinct(shape[2], operand.row_stride),
          .columns = has_vector_rows ? shape[3] : distinct(shape[3], operand.column_stride),
          .element_bytes = size_of(operand.type),
          .strides = {operand.batch_stride, operand.head_stride, operand.row_stride,
                      operand.column_stride},
          .alignment = operand.alignment,
          .byte_swapped = operand.byte_swapped,
          .has_vector_rows = has_vector_rows};
}

}  // namespace treefold::gpu::attention
