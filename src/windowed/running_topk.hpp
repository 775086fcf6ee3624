#pragma once

#include <cstdint>

#include "treefold/options.hpp"
#include "treefold/tensor.hpp"
#include "windowed/region.hpp"

namespace treefold::windowed {

/// Top-k of some rows that arrive in consecutive windows.
///
/// Each row has a buffer of 2k places. The first k hold the best so far. A window's own best k go
/// behind them, and a top-k of the buffer gives the new best. Top-k prefers the earlier of equal
/// values, so ties keep the lowest index, as they do in one call on the whole row.
class RunningTopK {
 public:
  RunningTopK(const Region& rows, ReduceOptions options);

  void add(const TensorView& window);
  void write(const TensorView& values, const TensorView& indices) const;

 private:
  /// Writes the top-k of `rows` into the buffers from place `start`, and returns how many that is.
  /// `index_of(row, i)` turns place i of `rows` into an index of the whole tensor; `row` points to
  /// that row's buffer of indices.
  template <typename IndexOf>
  std::int64_t place_best(const TensorView& rows, std::int64_t start, const IndexOf& index_of);

  ReduceOptions options_;
  int last_;       ///< The last axis.
  Dims order_;     ///< Swaps the reduced axis with the last.
  Tensor values_;  ///< 2k places for each row.
  Tensor indices_;
  std::int64_t held_ = 0;  ///< The places in use in each row.
  std::int64_t seen_ = 0;  ///< The elements of each row that were added.
};

}  // namespace treefold::windowed
