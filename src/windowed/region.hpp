// Cuts a reduction into parts that each read only a window of a mapped file.
//
// A "row" is the set of elements that give one result. There are two ways to cut. Cutting a kept
// axis gives groups of whole rows, which are independent. Cutting a reduced axis splits every row,
// and the parts are joined through partial states. Both are needed: the column sums of a large
// row-major matrix touch the whole file however few columns they take.
//
//     kept axis ->  | group 0  | group 1  |
//     reduced axis  | window 0 | window 0 |
//          v        | window 1 | window 1 |
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/axes.hpp"
#include "treefold/view.hpp"

namespace treefold::windowed {

/// A range of indices on each axis of a reduction, with the matching part of each operand. Operands
/// have the rank of `shape`, and a length of 1 along the axes that they are broadcast over.
struct Region {
  Dims shape;
  AxisSet reduced;
  std::vector<TensorView> inputs;
  std::vector<TensorView> outputs;

  /// The bytes from the lowest to the highest address of each input, summed.
  std::int64_t span() const;

  /// The input that spans the most memory, broadcast to `shape`.
  TensorView main_input() const;

  /// Drops the inputs from the resident set.
  void release() const;

  /// The same with its axes sorted by the main input's strides, which changes the order of a row.
  Region in_memory_order() const;
};

using RegionVisitor = std::function<void(const Region&)>;

/// Halves kept axes until a group's inputs span at most `window_bytes`. It also stops where a cut
/// would not narrow the span, once the group has at most `max_rows` rows, each of which will need a
/// partial state.
void for_each_group_of_rows(const Region& region, std::int64_t window_bytes, std::int64_t max_rows,
                            const RegionVisitor& visit);

/// Halves reduced axes, and visits the parts in the canonical order of the elements. A part that is
/// scattered over more than `window_bytes` of memory is first gathered into a dense copy. The
/// outputs are not cut.
void for_each_window(const Region& region, std::int64_t window_bytes, const RegionVisitor& visit);

}  // namespace treefold::windowed
