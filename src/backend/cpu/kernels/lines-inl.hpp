// Copies by the line, where lines are dense on both sides, and by the element.
#if defined(TREEFOLD_LINES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TREEFOLD_LINES_INL
#undef TREEFOLD_LINES_INL
#else
#define TREEFOLD_LINES_INL
#endif

#include "backend/cpu/kernels/target-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {

/// Wider moves are slower, since every unaligned one would touch two cache lines.
constexpr i64 widest_move = cache_line / 2;
/// Bytes between calls to the prefetcher.
constexpr i64 paced_bytes = 512;

template <i64 bytes>
HWY_INLINE void move(std::byte* to, const std::byte* from) {
  if constexpr (bytes < widest_move || HWY_TARGET == HWY_SCALAR) {
    std::memcpy(to, from, bytes);
  } else {
    const hn::CappedTag<u8, widest_move> d;
    TREEFOLD_UNROLL
    for (i64 i = 0; i < bytes; i += lanes_of<decltype(d)>) {
      if (bytes >= cache_line && i % cache_line == 0) fetch_near(to + i, 8 * cache_line);
      store(to, i, load(d, from, i));
    }
  }
}

/// Calls `copy` for each line, and paces the prefetcher by their `elements`.
template <typename Copy>
HWY_INLINE void for_each_line(std::byte* to, const std::byte* from, CopyAxis lines, i64 bytes,
                              i64 elements, Prefetcher& prefetcher, Copy copy) {
  const i64 paced = ceil_div(paced_bytes, std::max<i64>(bytes, 16));
  for (i64 left = lines.count; left > 0; left -= paced) {
    const i64 count = std::min(left, paced);
    prefetcher.pace(count * elements);
    for (i64 i = 0; i < count; ++i, to += lines.to, from += lines.from) copy(to, from);
  }
}

/// Lines of from `piece` to twice as many bytes are two moves, which may overlap. Where they are
/// put end to end, one wider move does, since the next line overwrites its excess.
template <i64 piece>
void copy_short_lines(std::byte* to, const std::byte* from, i64 bytes, CopyAxis lines, i64 elements,
                      Prefetcher& prefetcher) {
  if (piece < widest_move && lines.to == bytes && lines.from >= bytes) {
    for_each_line(to, from, {lines.count - 1, lines.to, lines.from}, bytes, elements, prefetcher,
                  [](std::byte* a, const std::byte* b) HWY_ATTR { move<2 * piece>(a, b); });
    to += (lines.count - 1) * lines.to;
    from += (lines.count - 1) * lines.from;
    lines.count = 1;
  }
  for_each_line(to, from, lines, bytes, elements, prefetcher,
                [last = bytes - piece](std::byte* a, const std::byte* b) HWY_ATTR {
                  move<piece>(a, b);
                  move<piece>(a + last, b + last);
                });
}

/// Each line has `elements`, which make at least two `bytes`.
inline void copy_lines(std::byte* to, const std::byte* from, i64 bytes, CopyAxis lines,
                       i64 elements, Prefetcher& prefetcher) {
  static constexpr std::array kernels{
      copy_short_lines<1>,  copy_short_lines<2>,  copy_short_lines<4>,  copy_short_lines<8>,
      copy_short_lines<16>, copy_short_lines<32>, copy_short_lines<64>, copy_short_lines<128>};
  if (bytes <= 8 * widest_move) {
    return kernels[ceil_log2(bytes) - 1](to, from, bytes, lines, elements, prefetcher);
  }
  constexpr i64 piece = 2 * cache_line;
  const i64 whole = bytes / piece * piece;
  // A line paces its own steps, all but the last.
  const i64 steps = std::max<i64>(bytes / paced_bytes - 1, 0);
  const i64 per_step = elements * paced_bytes / bytes;
  const auto copy = [=, &prefetcher](std::byte* a, const std::byte* b) HWY_ATTR {
    for (i64 i = 0; i < whole; i += piece) {
      move<piece>(a + i, b + i);
      if (i < steps * paced_bytes && i % paced_bytes == 0) prefetcher.pace(per_step);
    }
    if (bytes > whole + cache_line) move<cache_line>(a + whole, b + whole);
    if (bytes > whole) move<cache_line>(a + bytes - cache_line, b + bytes - cache_line);
  };
  for_each_line(to, from, lines, bytes, elements - steps * per_step, prefetcher, copy);
}

template <typename T>
void copy_elements(std::byte* to, const std::byte* from, CopyAxis a, CopyAxis b,
                   Prefetcher& prefetcher) {
  constexpr i64 paced = paced_bytes / bytes_of<T>;
  if (a.count < 8 && b.count > a.count) std::swap(a, b);
  for (i64 j = 0; j < b.count; ++j) {
    for (i64 start = 0; start < a.count; start += paced) {
      const i64 end = std::min(a.count, start + paced);
      prefetcher.pace(end - start);
#pragma GCC unroll 4
      for (i64 i = start; i < end; ++i) {
        put(to + j * b.to + i * a.to, 0, get<T>(from + j * b.from + i * a.from));
      }
    }
  }
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
