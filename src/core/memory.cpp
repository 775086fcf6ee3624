#include "core/memory.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/fail.hpp"

namespace treefold {

ByteRange byte_range(const TensorView& view) {
  if (view.byte_strides.size() != view.rank()) {
    fail(ErrorKind::InvalidArgument, "shape {} needs {} strides, not {}", to_string(view.shape),
         view.rank(), view.byte_strides.size());
  }
  if (view.size() == 0) return {};
  ByteRange range{0, size_of(view.dtype)};
  bool overflow = false;
  for (int axis = 0; axis < view.rank(); ++axis) {
    std::int64_t reach = 0;
    overflow |= __builtin_mul_overflow(view.shape[axis] - 1, view.byte_strides[axis], &reach);
    std::int64_t& side = reach < 0 ? range.begin : range.end;
    overflow |= __builtin_add_overflow(side, reach, &side);
  }
  std::int64_t size = 0;
  if (overflow || __builtin_sub_overflow(range.end, range.begin, &size)) {
    fail(ErrorKind::InvalidArgument, "shape {} with byte strides {} overflows 64-bit offsets",
         to_string(view.shape), to_string(view.byte_strides));
  }
  return range;
}

bool may_overlap(const TensorView& a, const TensorView& b) {
  const ByteRange first = byte_range(a);
  const ByteRange second = byte_range(b);
  return a.device == b.device && first.size() > 0 && second.size() > 0 &&
         advance(a.data, first.begin) < advance(b.data, second.end) &&
         advance(b.data, second.begin) < advance(a.data, first.end);
}

bool has_no_gaps(const TensorView& view) {
  return view.size() > 0 && byte_range(view).size() == view.spec().bytes();
}

bool may_overlap_itself(const TensorView& view) {
  if (byte_range(view).size() == 0) return false;
  std::array<std::pair<std::int64_t, std::int64_t>, max_rank> axes{};
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] > 1) axes[axis] = {std::abs(view.byte_strides[axis]), view.shape[axis]};
  }
  std::sort(axes.begin(), axes.end());
  std::int64_t covered = size_of(view.dtype);
  for (const auto& [stride, length] : axes) {
    if (length == 0) continue;
    if (stride < covered) return true;
    covered += stride * (length - 1);
  }
  return false;
}

std::int64_t distinct_elements(const Dims& lengths, const Dims& strides) {
  std::int64_t count = 1;
  for (int axis = 0; axis < lengths.size(); ++axis) count *= strides[axis] != 0 ? lengths[axis] : 1;
  return count;
}

}  // namespace treefold
