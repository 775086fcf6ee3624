#include "windowed/region.hpp"

#include <algorithm>
#include <array>

#include "core/integers.hpp"
#include "core/memory.hpp"
#include "io/mapping.hpp"
#include "windowed/windows.hpp"

namespace treefold::windowed {
namespace {

std::int64_t span_of(const TensorView& view) { return byte_range(view).size(); }

/// The first part's length is a power of two. Parts then line up with large subtrees of the
/// canonical tree, and a partial state, which holds one entry for each subtree, stays small.
std::array<Region, 2> halves(const Region& region, int axis) {
  const std::array<std::int64_t, 3> cuts{0, floor_pow2(region.shape[axis] - 1), region.shape[axis]};
  std::array parts{region, region};
  for (int i = 0; i < 2; ++i) {
    const std::int64_t length = cuts[i + 1] - cuts[i];
    const auto cut = [&](TensorView& view) {
      if (view.shape[axis] > 1) view = view.slice(axis, cuts[i], length);
    };
    parts[i].shape[axis] = length;
    std::ranges::for_each(parts[i].inputs, cut);
    if (!region.reduced[axis]) std::ranges::for_each(parts[i].outputs, cut);
  }
  return parts;
}

void visit_copy(Region region, std::int64_t window_bytes, const RegionVisitor& visit) {
  std::vector<Tensor> copies;
  for (TensorView& input : region.inputs) {
    if (span_of(input) <= input.spec().bytes()) continue;
    gather(input, copies.emplace_back(Tensor::empty(input.spec())), window_bytes);
    input = copies.back();
  }
  visit(region);
  region.release();
}

}  // namespace

std::int64_t Region::span() const {
  std::int64_t bytes = 0;
  for (const TensorView& input : inputs) bytes += span_of(input);
  return bytes;
}

TensorView Region::main_input() const {
  return std::ranges::max(inputs, {}, span_of).broadcast_to(shape);
}

void Region::release() const {
  for (const TensorView& input : inputs) io::release(input);
}

Region Region::in_memory_order() const {
  const Dims order = axes_in_memory_order(main_input());
  Region sorted = *this;
  for (int axis = 0; axis < order.size(); ++axis) {
    sorted.shape[axis] = shape[static_cast<int>(order[axis])];
    sorted.reduced[axis] = reduced[order[axis]];
  }
  for (TensorView& input : sorted.inputs) input = input.permute(order);
  for (TensorView& output : sorted.outputs) output = output.permute(order);
  return sorted;
}

void for_each_group_of_rows(const Region& region, std::int64_t window_bytes, std::int64_t max_rows,
                            const RegionVisitor& visit) {
  TensorView main = region.main_input();
  const int widest = widest_axis(main);
  main.shape = reduced_shape(region.shape, region.reduced, true);
  const int axis = widest_axis(main);
  if (axis < 0 || region.span() <= window_bytes || (axis != widest && main.size() <= max_rows)) {
    return visit(region);
  }
  for (const Region& half : halves(region, axis)) {
    for_each_group_of_rows(half, window_bytes, max_rows, visit);
  }
}

void for_each_window(const Region& region, std::int64_t window_bytes, const RegionVisitor& visit) {
  int axis = 0;
  while (axis < region.shape.size() && !(region.reduced[axis] && region.shape[axis] > 1)) ++axis;
  std::int64_t bytes = 0;
  for (const TensorView& input : region.inputs) bytes += input.spec().bytes();

  // Halving the axis with the longest stride halves the span, so a part may soon fit without a
  // copy. That is worth smaller parts, down to a quarter of a window.
  const std::int64_t most =
      axis == widest_axis(region.main_input()) ? window_bytes / 4 : window_bytes;
  if (region.span() <= window_bytes) {
    visit(region);
    region.release();
  } else if (axis == region.shape.size() || bytes <= most) {
    visit_copy(region, window_bytes, visit);
  } else {
    for (const Region& half : halves(region, axis)) for_each_window(half, window_bytes, visit);
  }
}

}  // namespace treefold::windowed
