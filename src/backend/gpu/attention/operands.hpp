// Attention's tensors as the kernels address them.
#pragma once

#include <cstdint>

#include "backend/gpu/attention/parameters.hpp"
#include "backend/gpu/driver.hpp"
#include "graph/attention_task.hpp"

namespace treefold::gpu::attention {

/// A tensor of four axes. Along those that it is broadcast on, it has a length of 1.
struct Matrices {
  std::int64_t batch = 1;
  std::int64_t heads = 1;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  int element_bytes = 1;
  Strides strides{};
  int alignment = 1;
  bool byte_swapped = false;

  /// Whether kernels read its rows whole, as they do those of queries, keys, values, results and
  /// their gradients. The other tensors are read an element at a time.
  bool has_vector_rows = false;

  std::int64_t elements() const;

  /// Whether the kernels can use it where it lies. Otherwise they use a copy.
  bool suits_kernels() const;
  bool suits_copy_engine() const;

  /// The layout of a dense copy that suits the kernels.
  Matrices packed() const;

  /// The tensor for the copy engine, whose first element is `box_rows` rows before this one's.
  /// `load_rows` in kernels/pipeline.cu says why.
  BoxedTensor boxed(int box_rows) const;
  MapSteps map_steps(int box_rows) const;

  /// The stride between rows, which for a single row is its length.
  std::int64_t pitch() const { return rows > 1 ? strides.row : columns * element_bytes; }
};

Matrices matrices_of(const graph::AttentionTask& task, graph::AttentionRole role);

}  // namespace treefold::gpu::attention
