#include "windowed/box.hpp"

#include <algorithm>
#include <array>

#include "core/integers.hpp"
#include "core/memory.hpp"
#include "io/mapping.hpp"
#include "windowed/windows.hpp"

namespace treefold::windowed {
namespace {

std::int64_t span_of(const TensorView& view) { return byte_range(view).size(); }

/// The input that spans the most, with the whole box's shape.
TensorView main_input(const Box& box) {
  return std::ranges::max(box.inputs, {}, span_of).broadcast_to(box.shape);
}

/// The first part has a power of two of indices, which keeps the subtrees of a piece few.
std::array<Box, 2> halves(const Box& box, int axis) {
  const std::array<std::int64_t, 3> cuts{0, floor_pow2(box.shape[axis] - 1), box.shape[axis]};
  std::array parts{box, box};
  for (int i = 0; i < 2; ++i) {
    const std::int64_t length = cuts[i + 1] - cuts[i];
    const auto cut = [&](TensorView& view) {
      if (view.shape[axis] > 1) view = view.slice(axis, cuts[i], length);
    };
    parts[i].shape[axis] = length;
    std::ranges::for_each(parts[i].inputs, cut);
    if (!box.reduced[axis]) std::ranges::for_each(parts[i].outputs, cut);
  }
  return parts;
}

void visit_copy(Box box, std::int64_t window_bytes, const BoxVisitor& visit) {
  std::vector<Tensor> copies;
  for (TensorView& input : box.inputs) {
    if (span_of(input) <= input.spec().bytes()) continue;
    gather(input, copies.emplace_back(Tensor::empty(input.spec())), window_bytes);
    input = copies.back();
  }
  visit(box);
  box.release();
}

}  // namespace

std::int64_t Box::span() const {
  std::int64_t bytes = 0;
  for (const TensorView& input : inputs) bytes += span_of(input);
  return bytes;
}

void Box::release() const {
  for (const TensorView& input : inputs) io::release(input);
}

void for_each_group_of_rows(const Box& box, std::int64_t window_bytes, std::int64_t max_rows,
                            const BoxVisitor& visit) {
  TensorView main = main_input(box);
  const int widest = widest_axis(main);
  main.shape = reduced_shape(box.shape, box.reduced, true);
  const int axis = widest_axis(main);
  if (axis < 0 || box.span() <= window_bytes || (axis != widest && main.size() <= max_rows)) {
    return visit(box);
  }
  for (const Box& half : halves(box, axis)) {
    for_each_group_of_rows(half, window_bytes, max_rows, visit);
  }
}

void for_each_piece(const Box& box, std::int64_t window_bytes, const BoxVisitor& visit) {
  int axis = 0;
  while (axis < box.shape.size() && !(box.reduced[axis] && box.shape[axis] > 1)) ++axis;
  std::int64_t bytes = 0;
  for (const TensorView& input : box.inputs) bytes += input.spec().bytes();

  // Cutting the widest axis narrows the span, which spares a copy unless the box is mostly gaps.
  const std::int64_t most = axis == widest_axis(main_input(box)) ? window_bytes / 4 : window_bytes;
  if (box.span() <= window_bytes) {
    visit(box);
    box.release();
  } else if (axis == box.shape.size() || bytes <= most) {
    visit_copy(box, window_bytes, visit);
  } else {
    for (const Box& half : halves(box, axis)) for_each_piece(half, window_bytes, visit);
  }
}

}  // namespace treefold::windowed
