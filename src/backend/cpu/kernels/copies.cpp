// Copies between any two strided layouts: gathers, scatters and transposes.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/copies.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/lines-inl.hpp"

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
        const i64 done = transpose(to, from, a, b, prefetcher);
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
      } else if ((a.from == -size || a.from == 2 * size) && a.count > side) {
        return (a.count > lanes_of<Wide> ? pick<Wide> : pick<Narrow>)(to, from, a, b, prefetcher);
      }
#endif
    }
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
  /// The elements in 128 bits, within which shuffles are cheap.
  static constexpr i64 side = lanes_of<Narrow>;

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
        store(to, i, load_interleaved<ways>(from + i * ways * size)[0]);
      }
    }
  }

  template <i64 ways>
  static HWY_INLINE std::array<hn::Vec<Wide>, 4> load_interleaved(const std::byte* from) {
    const auto* source = reinterpret_cast<const T*>(from);
    std::array<hn::Vec<Wide>, 4> v{};
    if constexpr (ways == 2) hn::LoadInterleaved2(Wide(), source, v[0], v[1]);
    if constexpr (ways == 3) hn::LoadInterleaved3(Wide(), source, v[0], v[1], v[2]);
    if constexpr (ways == 4) hn::LoadInterleaved4(Wide(), source, v[0], v[1], v[2], v[3]);
    return v;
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

  /// For a source that is dense along `b`. Returns how much of `a` it has copied.
  static i64 transpose(std::byte* to, const std::byte* from, CopyAxis a, CopyAxis b,
                       Prefetcher& prefetcher) {
    const bool packed = a.from == b.count * size;
#if HWY_TARGET == HWY_AVX3
    if constexpr (size > 1) {
      constexpr std::array kernels{unzip_odd<3>,  unzip_odd<5>,  unzip_odd<7>,  unzip_odd<9>,
                                   unzip_odd<11>, unzip_odd<13>, unzip_odd<15>, unzip_odd<17>};
      if (packed && b.count % 2 == 1 && b.count >= 3 && b.count <= 17 &&
          a.count >= lanes_of<Wide>) {
        kernels[b.count / 2 - 1](to, from, a.count, b.to, prefetcher);
        return a.count;
      }
    }
#endif
    if (packed && b.count >= 2 && b.count <= 4 && a.count >= lanes_of<Wide>) {
      constexpr std::array kernels{unzip<2>, unzip<3>, unzip<4>};
      kernels[b.count - 2](to, from, a.count, b.to, prefetcher);
      return a.count;
    }
    if (b.to == a.count * size && a.count >= 2 && a.count <= 4 && b.count >= lanes_of<Wide>) {
      constexpr std::array kernels{zip<2>, zip<3>, zip<4>};
      kernels[a.count - 2](to, from, b.count, a.from);
      return a.count;
    }
    if (b.count < side) {
      if (!packed) return 0;
      a.count -= (side - 1) / b.count;  // Whose loads would pass the end.
    }
    if (a.count < side) return 0;
    (a.count >= lanes_of<Wide> ? squares<Wide> : squares<Narrow>)(to, from, a, b, prefetcher);
    return a.count;
  }

  template <i64 ways>
  static void unzip(std::byte* to, const std::byte* from, i64 count, i64 stride,
                    Prefetcher& prefetcher) {
    constexpr i64 lanes = lanes_of<Wide>;
    for (i64 start = 0; start < count; start += lanes) {
      prefetcher.pace(lanes * ways);
      const i64 i = std::min(start, count - lanes);
      const auto v = load_interleaved<ways>(from + i * ways * size);
      for (i64 k = 0; k < ways; ++k) store(to + k * stride, i, v[k]);
    }
  }

#if HWY_TARGET == HWY_AVX3
  /// Highway permutes no lanes of 16 bits.
  static HWY_INLINE hn::Vec<Wide> permuted(hn::Vec<Wide> vector, hn::Vec<Wide> indices) {
    if constexpr (size == 2) {
      return {_mm512_permutexvar_epi16(indices.raw, vector.raw)};
    } else {
      return hn::TableLookupLanes(vector, hn::IndicesFromVec(Wide(), indices));
    }
  }

  /// With an odd number of `ways`, each lane of that many vectors has one element of every way. So
  /// blends, which are cheap here, can sort them into a vector for each way, and one shuffle puts
  /// that in order.
  template <i64 ways>
  static void unzip_odd(std::byte* to, const std::byte* from, i64 count, i64 stride,
                        Prefetcher& prefetcher) {
    constexpr i64 lanes = lanes_of<Wide>;
    constexpr int bits = ceil_log2(std::min(ways, lanes));
    // The last has the way that each lane of the first vector holds.
    static constexpr auto tables = [] {
      std::array<std::array<T, lanes>, ways + 1> all{};
      for (i64 lane = 0; lane < lanes; ++lane) {
        for (i64 k = 0; k < ways; ++k) all[k][lane] = (lane * ways + k) % lanes;
        all[ways][lane] = lane % ways;
      }
      return all;
    }();
    const Wide d;
    const auto turns = hn::LoadU(d, tables[ways].data());
    for (i64 start = 0; start < count; start += lanes) {
      prefetcher.pace(lanes * ways);
      const i64 i = std::min(start, count - lanes);
      std::array<hn::Vec<Wide>, ways> v;
      TREEFOLD_UNROLL
      for (i64 k = 0; k < ways; ++k) v[k * lanes % ways] = load(d, from, i * ways + k * lanes);
      TREEFOLD_UNROLL
      for (int bit = 0; bit < bits; ++bit) {
        const auto moves = hn::TestBit(turns, hn::Set(d, static_cast<T>(1 << bit)));
        const auto old = v;
        TREEFOLD_UNROLL
        for (i64 k = 0; k < ways; ++k) {
          v[k] = hn::IfThenElse(moves, old[(k + ways - (1 << bit)) % ways], old[k]);
        }
      }
      TREEFOLD_UNROLL
      for (i64 k = 0; k < ways; ++k)
        store(to + k * stride, i, permuted(v[k], hn::LoadU(d, tables[k].data())));
    }
  }
#endif

  template <i64 ways>
  static void zip(std::byte* to, const std::byte* from, i64 count, i64 stride) {
    constexpr i64 lanes = lanes_of<Wide>;
    for (i64 start = 0; start < count; start += lanes) {
      const i64 i = std::min(start, count - lanes);
      auto* target = reinterpret_cast<T*>(to + i * ways * size);
      std::array<hn::Vec<Wide>, 4> v;
      for (i64 k = 0; k < ways; ++k) v[k] = load(Wide(), from + k * stride, i);
      if constexpr (ways == 2) hn::StoreInterleaved2(v[0], v[1], Wide(), target);
      if constexpr (ways == 3) hn::StoreInterleaved3(v[0], v[1], v[2], Wide(), target);
      if constexpr (ways == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], Wide(), target);
    }
  }

  /// Fills each 128 bits of a vector from its own address.
  template <typename D>
  static HWY_INLINE hn::Vec<D> load_blocks(D d, const std::byte* from, i64 stride) {
    if constexpr (lanes_of<D> == side) {
      return load(d, from);
    } else {
      const hn::Half<D> half;
      return hn::Combine(d, load_blocks(half, from + lanes_of<D> / side / 2 * stride, stride),
                         load_blocks(half, from, stride));
    }
  }

  /// Transposes one square in each 128 bits of `side` vectors. Edge squares overlap the others.
  template <typename D>
  static void squares(std::byte* to, const std::byte* from, CopyAxis a, CopyAxis b,
                      Prefetcher& prefetcher) {
    const D d;
    const i64 columns = std::min(side, b.count);
    for (i64 next_i = 0; next_i < a.count; next_i += lanes_of<D>) {
      const i64 i = std::min(next_i, a.count - lanes_of<D>);
      for (i64 next_j = 0; next_j < b.count; next_j += side) {
        const i64 j = std::min(next_j, b.count - columns);
        prefetcher.pace(lanes_of<D> * columns);
        std::array<hn::Vec<D>, side> v;
        for (i64 k = 0; k < side; ++k) {
          v[k] = load_blocks(d, from + (i + k) * a.from + j * size, side * a.from);
        }
        // Each perfect shuffle moves one bit of the index from the vector to the lane.
        for (i64 round = 1; round < side; round *= 2) {
          const auto old = v;
          for (i64 k = 0; k < side / 2; ++k) {
            v[2 * k] = hn::InterleaveLower(d, old[k], old[k + side / 2]);
            v[2 * k + 1] = hn::InterleaveUpper(d, old[k], old[k + side / 2]);
          }
        }
        for (i64 k = 0; k < side; ++k) {
          if (k < columns) store(to + (j + k) * b.to, i, v[k]);
        }
      }
    }
  }
#endif
};

}  // namespace

void write_sequence(std::byte* to, i64 count, i64 first, i64 step) {
  for (i64 i = 0; i < count; ++i, first += step) put(to, i, first);
}

CopyKernel find_copy(int size) {
  return with_size(size, []<typename T>(T) -> CopyKernel { return Copies<T>::copy; });
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
