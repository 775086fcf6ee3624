// Cuts the domain of a reduction into parts that fit a window.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/axes.hpp"
#include "treefold/view.hpp"

namespace treefold::windowed {

/// A range of indices on each axis of a domain, and the same part of each operand. Operands have
/// the domain's rank, and a length of 1 along the axes that they do not vary on.
struct Box {
  Dims shape;
  AxisSet reduced;
  std::vector<TensorView> inputs;
  std::vector<TensorView> outputs;

  /// The bytes from the lowest to the highest address of each input, summed.
  std::int64_t span() const;

  /// Drops the inputs from the resident set.
  void release() const;
};

using BoxVisitor = std::function<void(const Box&)>;

/// Cuts kept axes alone, until each box spans at most a window, or else has at most `max_rows` rows
/// and would gain nothing from another such cut.
void for_each_group_of_rows(const Box& box, std::int64_t window_bytes, std::int64_t max_rows,
                            const BoxVisitor& visit);

/// Cuts reduced axes alone, into consecutive ranges of the canonical order. Where that order runs
/// against the order in memory, a piece's inputs are copies. The outputs are not cut.
void for_each_piece(const Box& box, std::int64_t window_bytes, const BoxVisitor& visit);

}  // namespace treefold::windowed
