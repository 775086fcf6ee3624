// Matrices as the kernels address them: as lines of neighbouring elements.
#pragma once

#include <cstdint>

#include "backend/gpu/driver.hpp"
#include "graph/matmul_task.hpp"

namespace treefold::gpu::matmul {

/// A batch of matrices, each of `count` lines of `length` elements. Strides are in bytes.
struct Lines {
  bool is_k_major = true;  ///< Of a or b: whether its lines run along k.
  int element_bytes = 0;
  int alignment = 1;  ///< Of the first element.
  bool byte_swapped = false;
  std::int64_t count = 0;
  std::int64_t length = 0;
  std::int64_t pitch = 0;  ///< Between lines.
  std::int64_t step = 0;   ///< Between the elements of a line.
  Dims batch;              ///< 1 along the axes that it is broadcast on.
  Dims batch_strides;

  /// Whether the lines are dense, native, start on 16 bytes and follow one another. Only such
  /// operands are multiplied where they lie.
  bool is_regular() const;

  /// Whether the copy engine can address it.
  bool fits_tensor_map() const;

  /// The layout of a regular copy, and that copy's size.
  Lines packed() const;
  std::int64_t packed_bytes() const;

  /// A tensor map has one axis for the whole batch, with this stride: the greatest that divides all
  /// of the batch's. A matrix's index on that axis is its offset divided by it.
  std::int64_t batch_unit() const;

  BoxedTensor boxed(int box_line_bytes, int box_lines) const;
};

/// The lines of a and b run along the axis with the shorter stride. Those of the result are rows.
Lines lines_of_a(const graph::MatmulTask& task);
Lines lines_of_b(const graph::MatmulTask& task);
Lines lines_of_result(const graph::MatmulTask& task);

}  // namespace treefold::gpu::matmul
