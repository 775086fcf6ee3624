#include "backend/cpu/layout/strided_copy.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <utility>

#include "backend/cpu/layout/shuffles.hpp"
#include "backend/cpu/schedule/policy.hpp"

namespace treefold::cpu {
namespace {

constexpr CopyAxis no_axis{1, 0, 0};

std::int64_t source_stride(const CopyAxis& axis) { return std::abs(axis.from); }
std::int64_t target_stride(const CopyAxis& axis) { return std::abs(axis.to); }

/// An insertion sort, as there are few.
void sort(std::span<CopyAxis> axes, std::int64_t key(const CopyAxis&)) {
  for (std::size_t i = 1; i < axes.size(); ++i) {
    for (std::size_t j = i; j > 0 && key(axes[j]) < key(axes[j - 1]); --j) {
      std::swap(axes[j], axes[j - 1]);
    }
  }
}

/// Joins each axis to the one before it if it continues that one on both sides.
std::span<CopyAxis> merged(std::span<CopyAxis> axes) {
  std::size_t last = 0;
  for (const CopyAxis& axis : axes.subspan(1)) {
    CopyAxis& inner = axes[last];
    if (axis.to == inner.count * inner.to && axis.from == inner.count * inner.from) {
      inner.count *= axis.count;
    } else {
      axes[++last] = axis;
    }
  }
  return axes.first(last + 1);
}

/// A *matrix* is the first two axes.
template <typename Visit>
void for_each_matrix(std::byte* to, const std::byte* from, std::span<const CopyAxis> axes,
                     const Visit& visit) {
  if (axes.size() <= 2) {
    return visit(to, from, axes.empty() ? no_axis : axes[0], axes.size() < 2 ? no_axis : axes[1]);
  }
  const CopyAxis outer = axes.back();
  for (std::int64_t i = 0; i < outer.count; ++i) {
    for_each_matrix(to + i * outer.to, from + i * outer.from, axes.first(axes.size() - 1), visit);
  }
}

/// Puts the axes of the matrix first: the one that is densest in the destination, and the one that
/// is densest in the source. If those are the same, or too short to repay a call, the second is the
/// longest axis instead.
std::span<CopyAxis> arranged(std::span<CopyAxis> axes) {
  if (axes.empty()) return axes;
  sort(axes, target_stride);
  axes = merged(axes);
  if (axes.size() == 1) return axes;
  const std::span<CopyAxis> others = axes.subspan(1);
  auto second = std::ranges::min_element(others, {}, source_stride);
  if (source_stride(*second) >= source_stride(axes[0]) ||
      second->count * axes[0].count < copy_policy.min_matrix) {
    second = std::ranges::max_element(others, {}, &CopyAxis::count);
  }
  // Short lines are fastest in the order of the destination, where their stores share cache lines.
  const bool has_lines = axes[0].from == axes[0].to && axes[0].count * axes[0].to <= cache_line;
  if (has_lines && others[0].to == axes[0].count * axes[0].to &&
      others[0].count >= copy_policy.min_short_lines) {
    second = others.begin();
  }
  std::rotate(others.begin(), second, second + 1);
  return axes;
}

/// The elements that each move of a shuffle must copy to beat the matrix kernel, if it can.
std::optional<std::int64_t> elements_to_beat(CopyAxis a, CopyAxis b, std::int64_t size) {
  const std::int64_t bytes = a.count * size;
  if (a.to != size) return copy_policy.elements_per_move;
  if (a.from == size) {
    return bytes <= copy_policy.short_line_bytes
               ? std::optional(copy_policy.lines_per_move * a.count)
               : std::nullopt;
  }
  const bool is_transposed =
      b.from == size && (bytes >= copy_policy.transposed_line_bytes ||
                         (b.to == bytes && b.count >= copy_policy.transposed_lines));
  if (is_transposed && a.count * b.count <= copy_policy.small_matrix) {
    return 2 * copy_policy.elements_per_move;
  }
  const bool is_picked =
      source_stride(a) <= copy_policy.max_picked_stride * size && bytes >= Shuffle::vector_bytes;
  return is_transposed || is_picked ? std::nullopt : std::optional(copy_policy.elements_per_move);
}

/// Copies by *cells*: as much of the source's densest axes as lies within a shuffle's window.
/// False, with nothing done, if moves would have fewer than `least` elements.
bool copy_cells(const Copier& copier, std::byte* to, const std::byte* from,
                std::span<const CopyAxis> whole, std::int64_t least, Prefetcher& prefetcher) {
  std::array<CopyAxis, 8> storage;
  const std::span axes = std::span(storage).first(whole.size());
  std::int64_t elements = 1;
  for (auto next = axes.begin(); const auto& [count, target, source] : whole) {
    if (source == 0 || ((source | target) & (copier.size - 1)) != 0) return false;
    *next++ = {count, source < 0 ? -target : target, std::abs(source)};
    if (source < 0) {
      to += (count - 1) * target;
      from += (count - 1) * source;
    }
    elements *= count;
  }
  if (elements < copy_policy.min_shuffled) return false;
  sort(axes, source_stride);

  std::size_t last = 0;
  std::int64_t room = Shuffle::window_bytes - copier.size;
  for (; last + 1 < axes.size() && (axes[last].count - 1) * axes[last].from <= room; ++last) {
    room -= (axes[last].count - 1) * axes[last].from;
  }
  const CopyAxis outer = axes[last];
  const std::int64_t length = std::min(outer.count, room / outer.from + 1);
  axes[last].count = length;
  const Shuffle* shuffle = shuffle_for(axes.first(last + 1), copier.size);
  if (shuffle == nullptr || shuffle->elements < least * shuffle->count) return false;

  const auto run = [&](auto* target, auto* source, CopyAxis a, CopyAxis b) {
    copier.shuffle(target, source, *shuffle, a, b, prefetcher);
  };
  axes[last] = {outer.count / length, length * outer.to, length * outer.from};
  for_each_matrix(to, from, axes.subspan(last), run);
  // The last cell overlaps the one before.
  if (const std::int64_t first = outer.count - length; outer.count % length != 0) {
    for_each_matrix(to + first * outer.to, from + first * outer.from, axes.subspan(last + 1), run);
  }
  return true;
}

/// The first axis steps between segments of `bytes`.
bool prefetch_segments(const std::byte* from, std::span<const CopyAxis> axes, std::int64_t bytes,
                       Prefetcher& prefetcher) {
  const CopyAxis outer = axes.empty() ? no_axis : axes.back();
  if (axes.size() <= 1) return prefetcher.add(from, bytes, outer.count, outer.from);
  for (std::int64_t i = 0; i < outer.count; ++i) {
    if (!prefetch_segments(from + i * outer.from, axes.first(axes.size() - 1), bytes, prefetcher)) {
      return false;
    }
  }
  return true;
}

}  // namespace

void strided_copy(const Copier& copier, std::byte* to, const std::byte* from,
                  std::span<CopyAxis> axes, Prefetcher& prefetcher) {
  // The kernels have vector loops for a source that runs backwards, but not for such a destination.
  for (CopyAxis& axis : axes) {
    if (axis.to >= 0) continue;
    to += (axis.count - 1) * axis.to;
    from += (axis.count - 1) * axis.from;
    axis = {axis.count, -axis.to, -axis.from};
  }
  axes = arranged(axes);
  if (copier.shuffle != nullptr && !axes.empty()) {
    const auto least = elements_to_beat(axes[0], axes.size() > 1 ? axes[1] : no_axis, copier.size);
    if (least && copy_cells(copier, to, from, axes, *least, prefetcher)) return;
  }
  for_each_matrix(to, from, axes, [&](auto... matrix) { copier.copy(matrix..., prefetcher); });
}

/// Copies a matrix in bands of about a page. Each band is copied only once the next is known, so
/// that the next can be fetched meanwhile.
void strided_copy_to_uncached(CopyKernel copy, std::byte* to, const std::byte* from,
                              std::span<CopyAxis> axes, std::int64_t size) {
  struct Band {
    std::byte* to = nullptr;
    const std::byte* from = nullptr;
    CopyAxis a{};
    CopyAxis b{};
  } waiting;
  Prefetcher prefetcher;
  const auto copy_waiting = [&] {
    prefetcher.allow(Prefetcher::whole, std::max(waiting.a.count * waiting.b.count, 1L));
    if (waiting.to != nullptr) copy(waiting.to, waiting.from, waiting.a, waiting.b, prefetcher);
    prefetcher.flush();
    prefetcher.clear();
  };
  for_each_matrix(
      to, from, arranged(axes), [&](std::byte* target, auto* source, CopyAxis a, CopyAxis b) {
        const std::int64_t height =
            round_up(ceil_div(copy_policy.band_bytes, a.count * size), cache_line / size);
        for (std::int64_t first = 0, count = 0; first < b.count; first += count) {
          count = b.count - first < 2 * height ? b.count - first : height;
          std::array<CopyAxis, 2> reversed{{{a.count, 0, a.to}, {count, 0, b.to}}};
          strided_prefetch(target + first * b.to, reversed, size, prefetcher);
          copy_waiting();
          waiting = {target + first * b.to, source + first * b.from, a, {count, b.to, b.from}};
        }
      });
  copy_waiting();
}

/// Axes that leave no gap of a cache line are merged into one segment, and the rest step between
/// segments.
bool strided_prefetch(const std::byte* from, std::span<CopyAxis> axes, std::int64_t size,
                      Prefetcher& prefetcher) {
  for (CopyAxis& axis : axes) {
    if (axis.from < 0) from += (axis.count - 1) * axis.from;
    axis.from = source_stride(axis);
  }
  sort(axes, source_stride);
  std::int64_t bytes = size;
  for (; !axes.empty() && axes[0].from < bytes + cache_line; axes = axes.subspan(1)) {
    bytes += (axes[0].count - 1) * axes[0].from;
  }
  // Streams should lie far apart, but the queue has room for few indices of the other axes.
  std::int64_t segments = 1;
  for (const CopyAxis& axis : axes) segments *= axis.count;
  const auto suits = [&](const CopyAxis& axis) {
    return axis.count >= copy_policy.min_streams && segments <= copy_policy.max_queued * axis.count;
  };
  if (axes.size() > 1) {
    std::swap(axes[0], suits(axes.back()) ? axes.back()
                                          : *std::ranges::max_element(axes, {}, &CopyAxis::count));
  }
  return prefetch_segments(from, axes, bytes, prefetcher);
}

}  // namespace treefold::cpu
