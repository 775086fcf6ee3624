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

/// `copy`, with at most `window_bytes` of `from` resident at a time.
void gather(const TensorView& from, const TensorView& to, std::int64_t window_bytes);

/// A tensor in row-major order, as dense runs of one axis. Each run is a subtree of the canonical
/// tree: all have one length, a power of two, except that the last may be short.
class Runs {
 public:
  Runs(const TensorView& x, const WindowOptions& windows);
  Runs(const Runs&) = delete;
  Runs& operator=(const Runs&) = delete;
  ~Runs();

  /// Moves to the next run, and releases the one before. False at the end.
  bool next();

  const TensorView& run() const { return run_; }

  /// The coordinates in the tensor of an element of the current run.
  Dims coordinates(std::int64_t index) const;

 private:
  /// The elements that `buffer_` has to spare on either side of the run.
  std::int64_t margin() const;

  TensorView x_;
  std::int64_t window_bytes_;
  std::int64_t run_length_;
  std::int64_t first_ = 0;
  Tensor buffer_;  ///< Holds the run, unless `x_` is contiguous.
  TensorView run_;
};

}  // namespace treefold::windowed
