// A matrix product bound to a memory layout. docs/numerics.md defines its bits.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "graph/task_info.hpp"

namespace treefold::graph {

/// The terms that one group step adds.
inline constexpr int group_size = 16;

/// How a chain takes in its terms.
enum class MatmulStep : std::uint8_t {
  Fma,      ///< c = fma(a, b, c), with a and b first converted to the accumulator type.
  Group,    ///< `tf_group_step`. The inputs are 16-bit floats and the accumulator is float32.
  Integer,  ///< c += a * b, wrapping in 64 bits. No order can change the result.
};

std::string_view to_string(MatmulStep step);

/// A batch of matrices whose first element is at the pointer that the task is run with.
/// Strides are in bytes. They may be 0, negative, or no multiple of the element's size;
/// along a length of 1 they are 0.
struct MatrixOperand {
  DType type = DType::Float32;
  int alignment = 1;   ///< Of the pointer, up to `max_alignment`.
  Dims batch_strides;  ///< One for each axis of the task's `batch`.
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  bool byte_swapped = false;  ///< Never the result.
};

/// result[batch, m, n] = a[batch, m, k] @ b[batch, k, n] + bias[batch, m, n]
///
/// Each `block` consecutive terms are one chain of steps from +0, and the tree joins the chains.
/// The bias is converted to the accumulator type and added, and then +0, so that a zero is +0. That
/// is converted to the result's type, with a zero again +0 and a NaN canonical.
///
/// It is run with the pointers of a, b, the bias if there is one, and the result.
struct MatmulTask {
  MatmulStep step = MatmulStep::Fma;
  DType accumulator = DType::Float32;  ///< Float32, Float64, Int64 or UInt64.
  std::int64_t block = 1;              ///< A multiple of `group_size` for the group step.

  /// Axes of length 1 are dropped, and others merged where the strides allow, into `m` too. It is
  /// empty for a single product.
  Dims batch;
  std::int64_t m = 1;  ///< Back ends never see an empty result.
  std::int64_t n = 1;
  std::int64_t k = 0;  ///< May be 0, and then neither a nor b may be read.

  MatrixOperand a;  ///< Any type. The same as b's.
  MatrixOperand b;
  std::optional<MatrixOperand> bias;  ///< A float if the accumulator is, and else an integer.
  MatrixOperand result;               ///< Likewise, but never float8.

  /// The chains of one result.
  std::int64_t chains() const { return k == 0 ? 0 : (k - 1) / block + 1; }

  /// Its domain is the batch, m, k and n.
  TaskInfo info() const;
  MatmulTask with_operands(const Dims& shape, AxisSet reduced,
                           std::span<const TensorView> operands) const;
};

/// `operands` are a, b, perhaps a bias, and the result. Each has the result's batch axes and then
/// those of a matrix. Of their addresses only the alignment is read.
MatmulTask make_matmul_task(MatmulStep step, DType accumulator, std::int64_t block,
                            std::span<const TensorView> operands);

}  // namespace treefold::graph
