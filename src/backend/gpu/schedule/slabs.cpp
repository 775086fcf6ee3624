#include "backend/gpu/schedule/slabs.hpp"

#include <cstdlib>

#include "backend/gpu/schedule/policy.hpp"

namespace treefold::gpu {
namespace {

/// Whether a stride is that of the whole leading axis, and short of a cache line.
bool follows_leading_axis(const graph::Layout& layout, std::int64_t stride) {
  const int axis = leading_axis(layout);
  const std::int64_t step = std::abs(layout.operands[layout.main].reduced_strides[axis]);
  return step != 0 && std::abs(stride) < cache_line_bytes &&
         std::abs(stride) / step == layout.reduced[axis];
}

}  // namespace

int leading_axis(const graph::Layout& layout) {
  const Dims& strides = layout.operands[layout.main].reduced_strides;
  const int densest = layout.densest_reduced_axis();
  if (densest + 1 < strides.size() && layout.reduced[densest] >= slab_policy.long_axis)
    return densest;
  const auto is_near = [&](int axis) {
    return strides[axis] != 0 && std::abs(strides[axis]) < sector_bytes;
  };
  for (int axis = 0; axis < densest; ++axis) {
    if (is_near(axis)) return axis;
  }
  // Where a later one has whole subtrees, the two are read together: see `inner_slab_of`.
  for (int axis = densest + 1; axis + 1 < strides.size(); ++axis) {
    if (is_near(axis) && layout.reduced[axis] >= slab_policy.long_partner &&
        layout.positions_after(axis) % transposed_policy.long_subtree != 0) {
      return axis;
    }
  }
  return densest;
}

std::int64_t sheet_of(const graph::Layout& layout) {
  const int rank = layout.reduced.size();
  return layout.reduced.back() * (rank > 1 ? layout.reduced[rank - 2] : 1);
}

std::int64_t slab_of(const graph::Layout& layout) {
  return layout.positions_after(leading_axis(layout));
}

bool rows_follow(const graph::Layout& layout, int width) {
  const int axis = layout.kept.size() - (width > 1 ? 2 : 1);
  return axis >= 0 && follows_leading_axis(layout, layout.operands[layout.main].kept_strides[axis]);
}

std::int64_t inner_slab_of(const graph::Layout& layout) {
  const Dims& strides = layout.operands[layout.main].reduced_strides;
  for (int axis = leading_axis(layout) + 1; axis + 1 < strides.size(); ++axis) {
    if (follows_leading_axis(layout, strides[axis])) return layout.positions_after(axis);
  }
  return slab_of(layout);
}

}  // namespace treefold::gpu
