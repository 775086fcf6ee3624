// Reads host tensors so that only a window of a mapped file is resident at a time.
#pragma once

#include <cstdint>

#include "treefold/windowed.hpp"

namespace treefold::windowed {

/// Throws unless the view is sound and on the host, and the options make sense.
void check_input(const TensorView& x, const WindowOptions& windows);

/// The permutation that changes nothing.
Dims axes_in_order(int rank);

/// The permutation that puts longer strides first.
Dims axes_in_memory_order(const TensorView& view);

/// The axis with the longest stride among those of more than one index, or -1 if there is none.
int widest_axis(const TensorView& view);

/// A dense view of `data` with the type and shape of `x`, whose axes lie in the same order in
/// memory.
TensorView dense_like(const TensorView& x, void* data);

/// `copy`, with at most `window_bytes` of `from` resident at a time.
void gather(const TensorView& from, const TensorView& to, std::int64_t window_bytes);

/// The coordinates of the element with this number in row-major order.
Dims coordinates_of(std::int64_t element, const Dims& shape);

/// Walks through a tensor's elements in row-major order, one dense window of one axis at a time.
/// All windows have the same length, a power of two, except that the last may be shorter. Each is
/// therefore a subtree of the canonical tree, and folding their states gives the bits of the whole.
class FlatWindows {
 public:
  FlatWindows(const TensorView& x, const WindowOptions& windows);
  FlatWindows(const FlatWindows&) = delete;
  FlatWindows& operator=(const FlatWindows&) = delete;
  ~FlatWindows();

  /// Moves to the next window, and releases the one before. False at the end.
  bool next();

  const TensorView& view() const { return view_; }

  /// The coordinates in the tensor of an element of the current window.
  Dims coordinates(std::int64_t index) const;

 private:
  /// The elements that `buffer_` has to spare on either side of the window.
  std::int64_t margin() const;

  TensorView x_;
  std::int64_t window_bytes_;
  std::int64_t length_;
  std::int64_t first_ = 0;
  Tensor buffer_;  ///< Holds the window, unless `x_` is contiguous.
  TensorView view_;
};

}  // namespace treefold::windowed
