#include "graph/matmul_task.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>
#include <vector>

#include "core/hash.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold::graph {
namespace {

/// A view's stride along an axis, which is 0 if the axis has no second element to step to.
std::int64_t stride_of(const TensorView& view, int axis) {
  return view.shape[axis] > 1 ? view.byte_strides[axis] : 0;
}

/// An axis of the result, with each operand's stride along it.
struct Axis {
  std::int64_t length = 1;
  std::vector<std::int64_t> strides;

  /// Takes in the axis before it, if one stride can step through both.
  bool absorb(const Axis& outer) {
    if (length == 1) strides = outer.strides;
    for (std::size_t i = 0; i < strides.size(); ++i) {
      if (outer.strides[i] != strides[i] * length) return false;
    }
    length *= outer.length;
    return true;
  }
};

/// m, and then the batch from the innermost axis outwards.
std::vector<Axis> merged_axes(std::span<const TensorView> operands) {
  const Dims& shape = operands.back().shape;
  const auto axis_at = [&](int index) {
    Axis axis{shape[index], {}};
    for (const TensorView& view : operands) axis.strides.push_back(stride_of(view, index));
    return axis;
  };
  std::vector<Axis> axes{axis_at(shape.size() - 2)};
  axes[0].strides[1] = 0;  // Every row meets the same b.
  for (int index = shape.size() - 3; index >= 0; --index) {
    const Axis outer = axis_at(index);
    const bool may_merge = axes.size() > 1 || outer.strides[1] == 0;
    if (outer.length != 1 && !(may_merge && axes.back().absorb(outer))) axes.push_back(outer);
  }
  return axes;
}

/// The operand over the domain, in which it has a length of 1 along one of m, k and n.
TaskOperand over_domain(const MatmulTask& task, const MatrixOperand& operand, int lacking) {
  TensorView view{.dtype = operand.type,
                  .shape = task.batch,
                  .byte_strides = operand.batch_strides,
                  .byte_swapped = operand.byte_swapped};
  const std::array lengths{task.m, task.k, task.n};
  std::int64_t stride = operand.row_stride;
  for (int axis = 0; axis < 3; ++axis) {
    view.shape.push_back(axis == lacking ? 1 : lengths[axis]);
    view.byte_strides.push_back(axis == lacking ? 0 : std::exchange(stride, operand.column_stride));
  }
  return {view, 0, operand.alignment};
}

/// The inverse of `over_domain`.
TensorView as_matrices(const TensorView& view, const Dims& domain, int lacking) {
  TensorView matrices{.data = view.data, .dtype = view.dtype, .byte_swapped = view.byte_swapped};
  for (int axis = 0; axis < domain.size(); ++axis) {
    if (axis == domain.size() - 3 + lacking) continue;
    matrices.shape.push_back(domain[axis]);
    matrices.byte_strides.push_back(stride_of(view, axis));
  }
  return matrices;
}

/// Which of m, k and n an operand lacks.
int lacking_axis(std::size_t operand) { return operand == 0 ? 2 : operand == 1 ? 0 : 1; }

/// Whether a and b are denser along their rows, as in BLAS's "N", or along their columns.
std::string_view layout_class(const MatmulTask& task) {
  const auto is_transposed = [](const MatrixOperand& operand) {
    return operand.row_stride != 0 &&
           std::abs(operand.row_stride) < std::abs(operand.column_stride);
  };
  if (is_transposed(task.a)) return is_transposed(task.b) ? "matmul TT" : "matmul TN";
  return is_transposed(task.b) ? "matmul NT" : "matmul NN";
}

}  // namespace

std::string_view to_string(MatmulStep step) {
  return step == MatmulStep::Fma ? "fma" : step == MatmulStep::Group ? "group" : "integer";
}

TaskInfo MatmulTask::info() const {
  const std::string steps =
      fmt::format("{} steps in {}, block {}", to_string(step), to_string(accumulator), block);
  TaskInfo info{.kind = "matmul",
                .layout_class = layout_class(*this),
                .layout = fmt::format("batch {} m={} n={} k={}, strides a [{}, {}] b [{}, {}], {}",
                                      to_string(batch), m, n, k, a.row_stride, a.column_stride,
                                      b.row_stride, b.column_stride, steps),
                // The tuner sorts by the count of results alone, but flat and square ones differ.
                .arithmetic = stable_hash(fmt::format("{} {}", steps, ceil_log2(std::min(m, n)))),
                .shape = batch,
                .inputs = bias ? 3 : 2,
                .main = m > n ? 0 : 1};
  for (const std::int64_t length : {m, k, n}) info.shape.push_back(length);
  info.reduced.set(batch.size() + 1);
  const bool is_empty = m == 0 || n == 0 || element_count(batch) == 0;
  if (is_empty) info.layout_class = "empty";
  for (const MatrixOperand* operand : {&a, &b, bias ? &*bias : nullptr, &result}) {
    if (operand == nullptr || is_empty) continue;
    info.operands.push_back(over_domain(*this, *operand, lacking_axis(info.operands.size())));
  }
  return info;
}

MatmulTask MatmulTask::with_operands(const Dims& shape, AxisSet /*reduced*/,
                                     std::span<const TensorView> operands) const {
  std::vector<TensorView> matrices;
  for (const TensorView& view : operands) {
    matrices.push_back(as_matrices(view, shape, lacking_axis(matrices.size())));
  }
  return make_matmul_task(step, accumulator, block, matrices);
}

MatmulTask make_matmul_task(MatmulStep step, DType accumulator, std::int64_t block,
                            std::span<const TensorView> operands) {
  const std::vector<Axis> axes = merged_axes(operands);
  const int last = operands[0].rank() - 1;
  const auto operand = [&](std::size_t i) {
    const TensorView& view = operands[i];
    MatrixOperand matrices{.type = view.dtype,
                           .alignment = alignment_of(view.data),
                           .row_stride = i == 1 ? stride_of(view, last - 1) : axes[0].strides[i],
                           .column_stride = stride_of(view, last),
                           .byte_swapped = view.byte_swapped && size_of(view.dtype) > 1};
    for (auto axis = axes.rbegin(); axis + 1 != axes.rend(); ++axis) {
      matrices.batch_strides.push_back(axis->strides[i]);
    }
    return matrices;
  };
  MatmulTask task{.step = step,
                  .accumulator = accumulator,
                  .block = block,
                  .m = axes[0].length,
                  .n = operands[1].shape[last],
                  .k = operands[0].shape[last],
                  .a = operand(0),
                  .b = operand(1),
                  .result = operand(operands.size() - 1)};
  if (operands.size() == 4) task.bias = operand(2);
  for (auto axis = axes.rbegin(); axis + 1 != axes.rend(); ++axis)
    task.batch.push_back(axis->length);
  return task;
}

}  // namespace treefold::graph
