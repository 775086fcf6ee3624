#pragma once

#include <cstdint>

#include "treefold/options.hpp"
#include "treefold/tensor.hpp"
#include "windowed/box.hpp"

namespace treefold::windowed {

/// Top-k over consecutive pieces of some rows. A piece's own best are placed after the best so far,
/// so selecting again leaves ties with the lowest index.
class Selection {
 public:
  Selection(const Box& rows, ReduceOptions options);

  void add(const TensorView& piece);
  void write(const TensorView& values, const TensorView& indices) const;

 private:
  /// Selects from `rows` into the places from `start` on, and returns how many it took.
  /// `index_of(row, i)` gives the index in the whole tensor of place i, from a row of `indices_`.
  template <typename IndexOf>
  std::int64_t place_best(const TensorView& rows, std::int64_t start, const IndexOf& index_of);

  ReduceOptions options_;
  int last_;
  Dims order_;     ///< Swaps the reduced axis with the last.
  Tensor values_;  ///< 2k places for each row.
  Tensor indices_;
  std::int64_t held_ = 0;
  std::int64_t seen_ = 0;
};

}  // namespace treefold::windowed
