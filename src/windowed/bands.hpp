// The tree takes elements in row-major order. In a Fortran-order file, neighbours in that order lie
// far apart, so windows that followed it would each cross the whole file. Instead many *rows*
// advance together, each with a stack of subtrees of its own, and the windows follow the file:
//
//              window 0   window 1   window 2
//     row 0  [ ........ | ........ | ..... ]  |
//     row 1  [ ........ | ........ | ..... ]  | a *band*: as many rows as there is room for stacks
//     row 2  [ ........ | ........ | ..... ]  |
//
// A row is all that shares an index on each of some leading axes. At the end of a band, the stacks
// of its rows are joined. A row-major tensor is the simplest case, with a single row.
//
// A `Stack` holds the subtrees of a growing range of positions, and has these members:
//
//     end()                    the position after its range
//     another(start, length)   an empty stack for another range of the same tree
//     append(next)             takes the range of a stack that starts at `end()`
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "core/integers.hpp"
#include "windowed/windows.hpp"

namespace treefold::windowed {

/// A range of indices on each axis. The first `row_axes` axes number its rows, and the elements of
/// each row are the next positions of that row's stack.
template <typename Stack>
struct Box {
  TensorView view;
  int row_axes = 0;
  Stack* stacks = nullptr;
  Dims stack_strides{};  ///< One for each row axis.
  Dims corner{};         ///< Its first index on each axis of the whole tensor.

  static Box whole(const TensorView& x, Stack& stack) {
    return {x, 0, &stack, {}, Dims::filled(x.rank(), 0)};
  }

  std::int64_t rows() const {
    std::int64_t count = 1;
    for (int axis = 0; axis < row_axes; ++axis) count *= view.shape[axis];
    return count;
  }

  std::int64_t row_length() const { return view.size() / rows(); }
  std::int64_t bytes() const { return view.size() * size_of(view.dtype); }

  /// Rows are numbered in row-major order.
  Stack& stack(std::int64_t row) const {
    std::int64_t offset = 0;
    for (int axis = row_axes - 1; axis > 0; row /= view.shape[axis--]) {
      offset += row % view.shape[axis] * stack_strides[axis];
    }
    return stacks[row_axes == 0 ? 0 : offset + row * stack_strides[0]];
  }

  Box slice(int axis, std::int64_t start, std::int64_t length) const {
    Box part{view.slice(axis, start, length), row_axes,
             axis < row_axes ? stacks + start * stack_strides[axis] : stacks, stack_strides,
             corner};
    part.corner[axis] += start;
    return part;
  }

  /// The only axis whose cutting leaves each row's parts consecutive, or -1 if rows have one
  /// element.
  int column_axis() const {
    for (int axis = row_axes; axis < view.rank(); ++axis) {
      if (view.shape[axis] > 1) return axis;
    }
    return -1;
  }

  /// The row axis to cut so that runs of memory stay long, or -1 if there is one row.
  int row_axis() const {
    TensorView rows = view;
    std::fill(rows.shape.begin() + row_axes, rows.shape.end(), 1);
    return widest_axis(rows);
  }
};

/// Halves a box along the axes that `axis_of` chooses until each part has at most `bytes`, and
/// visits the parts in order. Cuts fall at powers of two, which keeps subtrees large.
template <typename Stack, typename AxisOf, typename Visit>
void for_each_part(const Box<Stack>& box, std::int64_t bytes, const AxisOf& axis_of,
                   const Visit& visit) {
  const int axis = std::invoke(axis_of, box);
  if (axis < 0 || box.bytes() <= bytes) return visit(box);
  const std::int64_t left = floor_pow2(box.view.shape[axis] - 1);
  for_each_part(box.slice(axis, 0, left), bytes, axis_of, visit);
  for_each_part(box.slice(axis, left, box.view.shape[axis] - left), bytes, axis_of, visit);
}

/// The rows of a box, cut along its first column axis into shorter rows with stacks of their own.
template <typename Stack>
class SplitRows {
 public:
  /// Each new row has `step` indices of `axis`, or what is left of them.
  SplitRows(const Box<Stack>& whole, int axis, std::int64_t step)
      : whole_(whole), axis_(axis), step_(step), parts_(ceil_div(whole.view.shape[axis], step)) {
    const std::int64_t length = whole.row_length() / whole.view.shape[axis] * step;
    stacks_.reserve(whole.rows() * parts_);
    for (std::int64_t row = 0, rows = whole.rows(); row < rows; ++row) {
      const Stack& stack = whole.stack(row);
      for (std::int64_t part = 0; part < parts_; ++part) {
        stacks_.push_back(stack.another(stack.end() + part * length, length));
      }
    }
  }

  /// One of the parts of every row.
  Box<Stack> part(std::int64_t index) {
    const std::int64_t start = index * step_;
    Box<Stack> box = whole_.slice(axis_, start, std::min(step_, whole_.view.shape[axis_] - start));
    box.stacks = &stacks_[index];
    for (std::int64_t stride = parts_, i = box.row_axes; i-- > 0;) {
      box.stack_strides[static_cast<int>(i)] = stride;
      stride *= box.view.shape[static_cast<int>(i)];
    }
    return box;
  }

  /// All parts as the rows of one box. `step` is 1, and `axis` follows the row axes.
  Box<Stack> as_rows() {
    Box<Stack> box = part(0);
    box.view = whole_.view;
    box.stack_strides.push_back(1);
    ++box.row_axes;
    return box;
  }

  /// Hands what the parts have taken to the stacks of the whole rows.
  void join() const {
    for (std::int64_t row = 0, rows = whole_.rows(); row < rows; ++row) {
      Stack& stack = whole_.stack(row);
      for (std::int64_t part = 0; part < parts_; ++part) stack.append(stacks_[row * parts_ + part]);
    }
  }

 private:
  Box<Stack> whole_;
  int axis_;
  std::int64_t step_;
  std::int64_t parts_;
  std::vector<Stack> stacks_;
};

struct BandLimits {
  std::int64_t window_bytes;
  std::int64_t most_rows;
  std::int64_t least_row_length;  ///< Shorter rows do not repay the joining of their stacks.
  std::int64_t least_bytes = 0;   ///< Nor does a box of up to this size.
};

/// Whether rows of the next axis too would bring the reading closer to memory's order.
template <typename Stack>
bool is_worth_more_rows(const Box<Stack>& box, const BandLimits& limits) {
  const int axis = box.row_axes;
  return limits.most_rows / box.rows() >= 2 && widest_axis(box.view) > axis &&
         box.bytes() > limits.least_bytes &&
         box.row_length() / box.view.shape[axis] >= limits.least_row_length;
}

/// Visits windows that cover `box`. `visit` adds each row of a window to its stack.
template <typename Stack, typename Visit>
void for_each_window_in_bands(const Box<Stack>& box, const BandLimits& limits, const Visit& visit) {
  if (!is_worth_more_rows(box, limits)) {
    return for_each_part(box, limits.window_bytes, &Box<Stack>::column_axis, visit);
  }
  const int axis = box.row_axes;
  const std::int64_t band = limits.most_rows / box.rows();
  const std::int64_t length = box.view.shape[axis];
  for (std::int64_t start = 0; start < length; start += band) {
    SplitRows split(box.slice(axis, start, std::min(band, length - start)), axis, 1);
    for_each_window_in_bands(split.as_rows(), limits, visit);
    split.join();
  }
}

}  // namespace treefold::windowed
