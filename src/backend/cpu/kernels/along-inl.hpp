// Trees along lines, in which a vector holds neighbouring positions of one row.
//
// The tree joins neighbours, so lanes cannot simply accumulate as in an ordinary vector sum.
// Instead two vectors are shuffled into their even and their odd lanes, and those are combined:
//
//   [a b c d] [e f g h]  ->  [a c e g] + [b d f h]  =  [ab cd ef gh]
//
// Each such level halves the vectors, until a line is one vector with a subtree in each lane. The
// last levels, within that vector, are done for many lines together, which keeps the lanes full.
#if defined(TREEFOLD_ALONG_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TREEFOLD_ALONG_INL
#undef TREEFOLD_ALONG_INL
#else
#define TREEFOLD_ALONG_INL
#endif

#include "backend/cpu/kernels/leaves-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {

/// `L` is the `Leaves`.
template <typename L>
class Along {
 public:
  static constexpr i64 unrolled = 16;  ///< Vectors of a line.

  static void fold(const States& out, const FoldArgs& args, Prefetcher& prefetcher) {
    const auto [lines, width] = args.extent;
    const TileView& in = args.in[0];
    i64 done = 0;
    // Whole subtrees that lie end to end fold as one line would, with a lane for each.
    if (in.line == width * size && width == floor_pow2(width)) {
      done = lines / lanes * lanes;
      lines_to_vectors(out, {in.data, in.line * lanes}, {lines / lanes, width * lanes}, prefetcher);
    }
    constexpr i64 batch = 64;
    alignas(cache_line) std::array<std::array<std::byte, batch * sizeof(typename L::V)>, 2> buffers;
    const States vectors{buffers[0].data(), buffers[1].data()};
    for (; done < lines; done += batch) {
      const i64 count = std::min(batch, lines - done);
      lines_to_vectors(vectors, {in.data + done * in.line, in.line}, {count, width}, prefetcher);
      N::fold_lanes({out[0] + done * bytes_of<T>, out[1] + done * bytes_of<T>}, vectors, count,
                    width, ceil_pow2(ceil_div(width, lanes)));
    }
  }

 private:
  using T = typename L::T;
  using N = typename L::N;
  static constexpr i64 lanes = N::lanes;
  static constexpr i64 size = L::size;
  static constexpr i64 loaded_at_once = L::has_twins ? 2 : 1;  ///< Leaves in each lane of a load.

  /// Folds each `count` neighbours of `count` * `lanes` elements.
  template <i64 count>
  static HWY_INLINE N subtrees(const std::byte* data) {
    if constexpr (count == 1) {
      return L::load_one(data);
    } else if constexpr (count == 2 && L::has_twins) {
      const auto [even, odd] = L::load_twins(data);
      return N::combine(even, odd, 1);
    } else if constexpr (N::folds_in_halves && count == lanes * loaded_at_once) {
      constexpr i64 half = count / 2;
      const N first = half_subtrees<half>(data);
      return N::join_halves(first, half_subtrees<half>(data + half * lanes * size), half);
    } else {
      constexpr i64 half = count / 2;
      const N first = subtrees<half>(data);
      return N::pair_up(first, subtrees<half>(data + half * lanes * size), half);
    }
  }

  /// The same subtrees, but those from the lower halves of the vectors come first.
  template <i64 count>
  static HWY_INLINE N half_subtrees(const std::byte* data) {
    if constexpr (count == loaded_at_once) {
      return subtrees<count>(data);
    } else {
      constexpr i64 half = count / 2;
      const N first = half_subtrees<half>(data);
      return N::pair_up_in_halves(first, half_subtrees<half>(data + half * lanes * size), half);
    }
  }

  /// `used` is how many of each line's elements count towards the prefetching.
  template <i64 count>
  static HWY_INLINE void short_lines_to_vectors(States out, TileView in, i64 lines, i64 used,
                                                Prefetcher& prefetcher) {
    for (i64 line = 0; line < lines;) {
      const i64 end = std::min(lines, line + 16 / count);
      prefetcher.pace((end - line) * used);
      TREEFOLD_KEEP_LOOP
      for (; line < end; ++line) subtrees<count>(in.data + line * in.line).write(out, line * lanes);
    }
  }

  using Pairings = std::array<typename N::Pairing, ceil_log2(unrolled)>;

  /// Folds a line whose length is no power of two, through so many `levels`. `last` is the number
  /// of its last vector. If `last` has a level's bit, the line there is a full subtree followed by
  /// a ragged rest; otherwise it is the rest alone.
  template <int levels>
  static HWY_INLINE N ragged(const std::byte* data, i64 last, const Pairings& pairings) {
    if constexpr (levels == 0) {
      return L::load_one(data);
    } else {
      constexpr i64 count = 1 << (levels - 1);
      N first{};
      if ((last & count) != 0) first = subtrees<count>(data);
      const N rest = ragged<levels - 1>(data + (last & count) * lanes * size, last, pairings);
      if ((last & count) == 0) first = rest;
      return N::pair_up(first, rest, pairings[levels - 1]);
    }
  }

  /// For lines of at most `unrolled` vectors, of any width.
  template <int levels = 1>
  static HWY_NOINLINE void ragged_lines_to_vectors(States out, TileView in, Extent extent,
                                                   Prefetcher& prefetcher) {
    constexpr i64 half = 1 << (levels - 1);
    const auto [lines, width] = extent;
    const i64 last = (width - 1) / lanes;
    if constexpr (2 * half < unrolled) {
      if (last >= 2 * half) return ragged_lines_to_vectors<levels + 1>(out, in, extent, prefetcher);
    }
    Pairings pairings{};
    for (i64 level = 0, count = 1; level < levels; ++level, count *= 2) {
      pairings[level] = N::pairing(lanes, width - (last & -2 * count) * lanes, count);
    }
    for (i64 line = 0; line < lines;) {
      const i64 end = std::min(lines, line + unrolled / half);
      prefetcher.pace((end - line) * width);
      TREEFOLD_KEEP_LOOP
      for (; line < end; ++line) {
        // `last` has this bit already, but the compiler does not know.
        ragged<levels>(in.data + line * in.line, last | half, pairings).write(out, line * lanes);
      }
    }
  }

  /// Folds each line to one vector of subtrees.
  static HWY_NOINLINE void lines_to_vectors(States out, TileView in, Extent extent,
                                            Prefetcher& prefetcher) {
    const auto [lines, width] = extent;
    if (width > lanes && width != floor_pow2(width)) {
      return ragged_lines_to_vectors(out, in, extent, prefetcher);
    }
    switch (width / lanes) {
      case 0:
      case 1: return short_lines_to_vectors<1>(out, in, lines, width, prefetcher);
      case 2: return short_lines_to_vectors<2>(out, in, lines, width, prefetcher);
      case 4: return short_lines_to_vectors<4>(out, in, lines, width, prefetcher);
      case 8: return short_lines_to_vectors<8>(out, in, lines, width, prefetcher);
      default: break;
    }
    std::array<N, 20> stack;
    for (i64 line = 0; line < lines; ++line) {
      const std::byte* data = in.data + line * in.line;
      std::size_t depth = 0;
      for (i64 step = 0; step < width / (unrolled * lanes); ++step) {
        prefetcher.pace(unrolled * lanes);
        N nodes = subtrees<unrolled>(data + step * unrolled * lanes * size);
        T length = unrolled;
        for (i64 carry = step; carry % 2 == 1; carry /= 2, length *= 2) {
          nodes = N::pair_up(stack[--depth], nodes, length);
        }
        stack[depth++] = nodes;
      }
      stack[0].write(out, line * lanes);
    }
  }
};

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
