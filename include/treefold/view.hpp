#pragma once

#include <cstdint>

#include "treefold/device.hpp"
#include "treefold/dims.hpp"
#include "treefold/dtype.hpp"

namespace treefold {

/// The type and shape of a tensor that may not exist yet.
struct TensorSpec {
  DType dtype = DType::Float32;
  Dims shape;

  /// The size when stored densely. Throws if it overflows.
  std::int64_t bytes() const;

  friend bool operator==(const TensorSpec&, const TensorSpec&) = default;
};

/// Elements that somebody else owns. Strides may be zero or negative, and neither they nor `data`
/// need be aligned. Treefold writes only through views that are passed as outputs.
struct TensorView {
  void* data = nullptr;  ///< The element whose coordinates are all 0.
  DType dtype = DType::Float32;
  Dims shape;
  Dims byte_strides;
  Device device;
  bool byte_swapped = false;  ///< Elements are in the opposite byte order. For inputs only.

  /// A dense, row-major view.
  static TensorView contiguous(const void* data, DType dtype, const Dims& shape,
                               Device device = {});

  /// A view whose strides count elements, as in DLPack and PyTorch.
  static TensorView strided(const void* data, DType dtype, const Dims& shape, const Dims& strides,
                            Device device = {});

  int rank() const { return shape.size(); }
  std::int64_t size() const { return element_count(shape); }
  TensorSpec spec() const { return {dtype, shape}; }
  bool is_contiguous() const;

  /// `length` indices of one axis: `start`, `start + step` and so on. `step` may be negative.
  TensorView slice(int axis, std::int64_t start, std::int64_t length, std::int64_t step = 1) const;

  /// Axis i of the result is axis `order[i]` of this view.
  TensorView permute(const Dims& order) const;

  /// Repeats elements to fill `target`, by NumPy's rules.
  TensorView broadcast_to(const Dims& target) const;

  /// The same elements under another shape. The view must be contiguous.
  TensorView reshape(const Dims& target) const;
};

}  // namespace treefold
