// Where a view's bytes lie.
#pragma once

#include <cstddef>
#include <cstdint>

#include "treefold/view.hpp"

namespace treefold {

/// The widest load that any kernel makes, and so the greatest alignment that matters.
inline constexpr int max_alignment = 16;

/// The greatest power of two, up to `max_alignment`, that divides an address or an offset.
constexpr int alignment_of(std::int64_t bytes) {
  const auto bits = static_cast<std::uint64_t>(bytes) | max_alignment;
  return static_cast<int>(bits & (~bits + 1));
}
inline int alignment_of(const void* address) {
  return alignment_of(reinterpret_cast<std::intptr_t>(address));
}

/// Moves an address on any device.
inline void* advance(const void* address, std::int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): device addresses are not host objects.
  return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(address) + bytes);
}

/// Offsets from a view's `data`: of its lowest byte, and of the byte after its highest.
struct ByteRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
};

/// Throws if the view is malformed or its offsets overflow. An empty view has an empty range.
ByteRange byte_range(const TensorView& view);

/// Whether the byte ranges of two views meet.
bool may_overlap(const TensorView& a, const TensorView& b);

/// Whether two coordinates might name the same bytes, which makes a view unfit to write to.
bool may_overlap_itself(const TensorView& view);

/// Whether the view has elements, and they fill its range of bytes, in whatever order.
bool has_no_gaps(const TensorView& view);

/// The number of elements in memory: an axis with a stride of 0 counts as having one.
std::int64_t distinct_elements(const Dims& lengths, const Dims& strides);

}  // namespace treefold
