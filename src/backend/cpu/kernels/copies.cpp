// Copies between any two strided layouts: gathers, scatters and transposes.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/copies.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/transposes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace {

/// `T` is the unsigned integer of the element's size. The destination is denser along `a`.
template <typename T>
class Copies {
 public:
  static void copy(std::byte* to, const std::byte* from, CopyAxis a, CopyAxis b,
                   Prefetcher& prefetcher) {
    if (a.to == size) {
      if (a.from == 0 && a.count >= lanes_of<Wide>) return fill(to, from, a, b);
#if HWY_TARGET != HWY_SCALAR
      if (b.from == size && a.from != size) {
        const i64 done = Transposes<T>::copy(to, from, a, b, prefetcher);
        if (done == a.count) return;
        to += done * a.to;
        from += done * a.from;
        a.count -= done;
      }
#endif
      if (a.from == size && a.count > 1) {
        return copy_lines(to, from, a.count * size, b, a.count, prefetcher);
      }
#if HWY_TARGET != HWY_SCALAR
      if ((a.from == 3 * size || a.from == 4 * size) && a.count > 2 * lanes_of<Wide>) {
        (a.from == 3 * size ? pick_one_of<3> : pick_one_of<4>)(to, from, a, b, prefetcher);
        to += (a.count - 1) * a.to;
        from += (a.count - 1) * a.from;
        a.count = 1;
      } else if ((a.from == -size || a.from == 2 * size) && a.count > lanes_of<Narrow>) {
        return (a.count > lanes_of<Wide> ? pick<Wide> : pick<Narrow>)(to, from, a, b, prefetcher);
      }
#endif
    }
    copy_elements<T>(to, from, a, b, prefetcher);
  }

 private:
  using Wide = Tag<T>;
  using Narrow = hn::CappedTag<T, 16 / sizeof(T)>;
  static constexpr i64 size = sizeof(T);
  /// Elements between calls to the prefetcher.
  static constexpr i64 paced = paced_bytes / size;

  static void fill(std::byte* to, const std::byte* from, CopyAxis a, CopyAxis b) {
    const i64 last = a.count - lanes_of<Wide>;
    for (i64 j = 0; j < b.count; ++j, to += b.to, from += b.from) {
      const auto value = hn::Set(Wide(), get<T>(from));
      for (i64 i = 0; i < last; i += lanes_of<Wide>) store(to, i, value);
      store(to, last, value);
    }
  }

#if HWY_TARGET != HWY_SCALAR
  /// For a source that runs backwards, or skips every other element. Lines are longer than a
  /// vector, and the last vector of each overlaps the one before.
  template <typename D>
  static void pick(std::byte* to, const std::byte* from, CopyAxis a, CopyAxis b,
                   Prefetcher& prefetcher) {
    const D d;
    constexpr i64 lanes = lanes_of<D>;
    const i64 last = a.count - lanes;
    for (i64 j = 0; j < b.count; ++j, to += b.to, from += b.from) {
      for (i64 start = 0; start < last; start += paced) {
        const i64 end = std::min(last, start + paced);
        prefetcher.pace(end - start + (end == last ? lanes : 0));
        for (i64 i = start; i < end; i += lanes) {
          store(to, i,
                a.from < 0 ? reversed(d, load(d, from, 1 - lanes - i))
                           : hn::ConcatEven(d, load(d, from, 2 * i + lanes), load(d, from, 2 * i)));
        }
      }
      store(to, last,
            a.from < 0 ? reversed(d, load(d, from, 1 - a.count))
                       : hn::ConcatOdd(d, load(d, from, 2 * last + lanes - 1),
                                       load(d, from, 2 * last - 1)));
    }
  }

  /// For a source that has one element in every `ways`. It leaves the last of each line, since a
  /// load would pass that.
  template <i64 ways>
  static void pick_one_of(std::byte* to, const std::byte* from, CopyAxis a, CopyAxis b,
                          Prefetcher& prefetcher) {
    constexpr i64 lanes = lanes_of<Wide>;
    for (i64 j = 0; j < b.count; ++j, to += b.to, from += b.from) {
      for (i64 start = 0; start < a.count - 1; start += lanes) {
        prefetcher.pace(lanes);
        const i64 i = std::min(start, a.count - 1 - lanes);
        store(to, i, Transposes<T>::template load_interleaved<ways>(from + i * ways * size)[0]);
      }
    }
  }

  /// Highway reverses no lanes narrower than 16 bits.
  template <typename D>
  static HWY_INLINE hn::Vec<D> reversed(D d, hn::Vec<D> vector) {
    if constexpr (size > 1) {
      return hn::Reverse(d, vector);
    } else {
      const hn::Repartition<u16, D> d16;
      const auto pairs = hn::Reverse(d16, hn::BitCast(d16, vector));
      return hn::BitCast(d, hn::Or(hn::ShiftLeft<8>(pairs), hn::ShiftRight<8>(pairs)));
    }
  }
#endif
};

HWY_INLINE void stream_cache_line(std::byte* to, const std::byte* from) {
#if HWY_TARGET == HWY_SCALAR
  std::memcpy(to, from, cache_line);
#else
  const Tag<u64> d;
  TREEFOLD_UNROLL
  for (i64 i = 0; i < cache_line / 8; i += lanes_of<Tag<u64> >) {
    hn::Stream(load(d, from, i), d, reinterpret_cast<u64*>(to) + i);
  }
#endif
}

}  // namespace

// A streaming store must fill its cache line, so one that two lines share is put together first.
void stream_lines(std::byte* to, const TileView& from, Extent extent, int size,
                  Prefetcher& prefetcher) {
  const i64 bytes = extent.width * size;
  i64 done = -reinterpret_cast<std::intptr_t>(to) & (cache_line - 1);
  std::memcpy(to, from.data, done);
  for (i64 i = 0; i < extent.lines; ++i, to += bytes) {
    const std::byte* line = from.data + i * from.line;
    prefetcher.pace(extent.width);
    for (; done + cache_line <= bytes; done += cache_line)
      stream_cache_line(to + done, line + done);
    if (i + 1 == extent.lines) {
      std::memcpy(to + done, line + done, bytes - done);
      return;
    }
    std::array<std::byte, 2 * cache_line> seam;
    std::memcpy(seam.data(), line + bytes - cache_line, cache_line);
    std::memcpy(&seam[cache_line], line + from.line, cache_line);
    stream_cache_line(to + done, &seam[done - bytes + cache_line]);
    done += cache_line - bytes;
  }
}

void write_sequence(std::byte* to, i64 count, i64 first, i64 step) {
  for (i64 i = 0; i < count; ++i, first += step) put(to, i, first);
}

CopyKernel find_copy(int size) {
  return with_size(size, []<typename T>(T) -> CopyKernel { return Copies<T>::copy; });
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
