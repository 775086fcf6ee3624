// Copies whose two sides are dense along different axes.
//
// In general these transpose *squares* whose side is 128 bits, within which shuffles are cheap,
// with several squares in each vector. If one axis is very short, its few *ways* are interleaved
// (`zip`) or taken apart (`unzip`) directly.
#if defined(TREEFOLD_TRANSPOSES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TREEFOLD_TRANSPOSES_INL
#undef TREEFOLD_TRANSPOSES_INL
#else
#define TREEFOLD_TRANSPOSES_INL
#endif

#include "backend/cpu/kernels/lines-inl.hpp"

#if HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {

/// `T` is the unsigned integer of the element's size.
template <typename T>
class Transposes {
 public:
  using Wide = Tag<T>;
  using Narrow = hn::CappedTag<T, 16 / sizeof(T)>;

  /// The source is dense along `b`, and the destination along `a`. Returns how much of `a` it has
  /// copied.
  static i64 copy(std::byte* to, const std::byte* from, CopyAxis a, CopyAxis b,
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
      kernels[a.count - 2](to, from, b.count, a.from, prefetcher);
      return a.count;
    }
    if (a.count < side && a.count > 1 && b.to == a.count * size) {
      const i64 done =
          b.count - (side - 1) / a.count;  // The stores of the rest would pass the end.
      if (done < side) return 0;
      (done >= lanes_of<Wide> ? squares_along<Wide> : squares_along<Narrow>)(to, from, a,
                                                                             {done, b.to, b.from},
                                                                             prefetcher);
      copy_elements<T>(to + done * b.to, from + done * b.from, a, {b.count - done, b.to, b.from},
                       prefetcher);
      return a.count;
    }
    if (a.count >= side && a.count < lanes_of<Wide> && b.count >= lanes_of<Wide>) {
      squares_along<Wide>(to, from, a, b, prefetcher);
      return a.count;
    }
    if (b.count < side) {
      if (b.count == 1 || a.from < b.count * size) return 0;
      a.count -= ceil_div((side - b.count) * size, a.from);  // Whose loads would pass the end.
    }
    if (a.count < side) return 0;
    (a.count >= lanes_of<Wide> ? squares<Wide> : squares<Narrow>)(to, from, a, b, prefetcher);
    return a.count;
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

 private:
  static constexpr i64 size = sizeof(T);
  /// The elements in 128 bits, within which shuffles are cheap.
  static constexpr i64 side = lanes_of<Narrow>;

  template <i64 ways>
  static void unzip(std::byte* to, const std::byte* from, i64 count, i64 stride,
                    Prefetcher& prefetcher) {
    constexpr i64 lanes = lanes_of<Wide>;
    const i64 lead = prefetcher.copy_lead;
    for (i64 start = 0; start < count; start += lanes) {
      prefetcher.pace(lanes * ways);
      const i64 i = std::min(start, count - lanes);
      for (i64 byte = 0; byte < lanes * ways * size; byte += cache_line) {
        fetch_ahead(from + i * ways * size + byte, lead);
      }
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
    const i64 lead = prefetcher.copy_lead;
    const auto turns = hn::LoadU(d, tables[ways].data());
    for (i64 start = 0; start < count; start += lanes) {
      prefetcher.pace(lanes * ways);
      const i64 i = std::min(start, count - lanes);
      std::array<hn::Vec<Wide>, ways> v;
      TREEFOLD_UNROLL
      for (i64 k = 0; k < ways; ++k)
        v[k * lanes % ways] = load_ahead(d, from, i * ways + k * lanes, lead);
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
  static void zip(std::byte* to, const std::byte* from, i64 count, i64 stride,
                  Prefetcher& prefetcher) {
    constexpr i64 lanes = lanes_of<Wide>;
    const i64 lead = prefetcher.copy_lead / ways;
    for (i64 start = 0; start < count; start += lanes) {
      prefetcher.pace(lanes * ways);
      const i64 i = std::min(start, count - lanes);
      auto* target = reinterpret_cast<T*>(to + i * ways * size);
      std::array<hn::Vec<Wide>, 4> v;
      for (i64 k = 0; k < ways; ++k) v[k] = load_ahead(Wide(), from + k * stride, i, lead);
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

  /// Transposes one square in each 128 bits of the vectors.
  template <typename D>
  static HWY_INLINE void transpose_squares(D d, std::array<hn::Vec<D>, side>& v) {
    // Each perfect shuffle moves one bit of the index from the vector to the lane.
    for (i64 round = 1; round < side; round *= 2) {
      const auto old = v;
      for (i64 k = 0; k < side / 2; ++k) {
        v[2 * k] = hn::InterleaveLower(d, old[k], old[k + side / 2]);
        v[2 * k + 1] = hn::InterleaveUpper(d, old[k], old[k + side / 2]);
      }
    }
  }

  /// Stores the rows of the squares in order, `stride` apart.
  template <typename D>
  static HWY_INLINE void store_squares(D /*d*/, const std::array<hn::Vec<D>, side>& v,
                                       std::byte* to, i64 stride) {
    if constexpr (lanes_of<D> == side) {
      for (i64 k = 0; k < side; ++k) store(to + k * stride, 0, v[k]);
    } else {
      const hn::Half<D> half;
      std::array<hn::Vec<hn::Half<D>>, side> part;
      for (i64 k = 0; k < side; ++k) part[k] = hn::LowerHalf(half, v[k]);
      store_squares(half, part, to, stride);
      for (i64 k = 0; k < side; ++k) part[k] = hn::UpperHalf(half, v[k]);
      store_squares(half, part, to + lanes_of<D> / 2 * stride, stride);
    }
  }

  /// A vector's squares are neighbours along `b`. If `a` is shorter than their side, each row has
  /// an excess, which the next overwrites.
  template <typename D>
  static void squares_along(std::byte* to, const std::byte* from, CopyAxis a, CopyAxis b,
                            Prefetcher& prefetcher) {
    const D d;
    const i64 rows = std::min(side, a.count);
    for (i64 next_j = 0; next_j < b.count; next_j += lanes_of<D>) {
      const i64 j = std::min(next_j, b.count - lanes_of<D>);
      for (i64 next_i = 0; next_i < a.count; next_i += side) {
        const i64 i = std::min(next_i, a.count - rows);
        prefetcher.pace(lanes_of<D> * rows);
        std::array<hn::Vec<D>, side> v;
        for (i64 k = 0; k < side; ++k)
          v[k] = load(d, from + (i + std::min(k, rows - 1)) * a.from, j);
        transpose_squares(d, v);
        store_squares(d, v, to + j * b.to + i * size, b.to);
      }
    }
  }

  /// A vector's squares are neighbours along `a`. Edge squares overlap the others.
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
        transpose_squares(d, v);
        for (i64 k = 0; k < side; ++k) {
          if (k < columns) store(to + (j + k) * b.to, i, v[k]);
        }
      }
    }
  }
};

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
