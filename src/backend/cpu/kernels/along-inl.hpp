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
  static constexpr i64 max_width = 1 << 20;

  static void fold(const States& out, const FoldArgs& args, Prefetcher& prefetcher) {
    const auto [lines, width] = args.extent;
    const At in = At::start_of(args);
    i64 done = 0;
    // Whole subtrees that lie end to end fold as one line would, with a lane for each.
    if (lines >= lanes && width == floor_pow2(width) && width <= max_width / lanes &&
        in.line.front() == width * size && in.line.back() == width * size) {
      At joined = in;
      joined.line.fill(width * size * lanes);
      lines_to_vectors(out, joined, {lines / lanes, width * lanes}, prefetcher);
      done = lines / lanes * lanes;
    }
    constexpr i64 batch = 64;
    using Buffer = std::array<std::byte, batch * sizeof(typename L::V)>;
    alignas(cache_line) std::array<Buffer, N::field_count> buffers;
    for (; done < lines; done += batch) {
      States vectors{};
      States rest{};
      for (int i = 0; i < N::field_count; ++i) {
        vectors[i] = buffers[i].data();
        rest[i] = out[i] + done * bytes_of<T>;
      }
      const i64 count = std::min(batch, lines - done);
      lines_to_vectors(vectors, in.down(done), {count, width}, prefetcher);
      N::fold_lanes(rest, vectors, count, width, ceil_pow2(ceil_div(width, lanes)));
    }
  }

 private:
  using T = typename L::T;
  using N = typename L::N;
  using At = typename L::At;
  static constexpr i64 lanes = N::lanes;
  static constexpr i64 size = L::size;
  static constexpr i64 loaded_at_once = L::has_twins ? 2 : 1;  ///< Leaves in each lane of a load.
  static constexpr i64 unrolled = 16;                          ///< Vectors of a line.
  static constexpr int unrolled_levels = ceil_log2(unrolled);

  /// Prefetches once for each cache line, if it is called for every subtree of `count` vectors.
  template <i64 count>
  static HWY_INLINE void prefetch(At at) {
    if constexpr (count * lanes * size == cache_line) at.prefetch();
  }

  /// Folds each `count` neighbours of `count` * `lanes` elements.
  template <i64 count>
  static HWY_INLINE N subtrees(At at) {
    constexpr bool by_blocks = N::has_blocks && count == lanes * loaded_at_once;
    if constexpr (!by_blocks) prefetch<count>(at);
    if constexpr (count == 1) {
      return L::load_one(at);
    } else if constexpr (count == 2 && L::has_twins) {
      const auto [even, odd] = L::load_twins(at);
      return N::combine(even, odd, 1);
    } else if constexpr (by_blocks) {
      return subtrees_by_blocks<count>(at);
    } else {
      constexpr i64 half = count / 2;
      const N first = subtrees<half>(at);
      return N::pair_up(first, subtrees<half>(at.right(half * lanes * size)), half);
    }
  }

  /// The same subtrees, which are in the order of their positions only once `lanes` vectors have
  /// been folded.
  template <i64 count>
  static HWY_INLINE N subtrees_by_blocks(At at) {
    if constexpr (count == loaded_at_once) {
      return subtrees<count>(at);
    } else {
      constexpr i64 half = count / 2;
      constexpr Pairs pairs =
          count <= N::block_lanes * loaded_at_once ? Pairs::WithinBlocks : Pairs::Blocks;
      prefetch<count>(at);
      const N first = subtrees_by_blocks<half>(at);
      const N second = subtrees_by_blocks<half>(at.right(half * lanes * size));
      return N::template pair_up<pairs>(first, second, half);
    }
  }

  /// `used` is how many of each line's elements count towards the prefetching.
  template <i64 count>
  static HWY_INLINE void short_lines_to_vectors(States out, At in, i64 lines, i64 used,
                                                Prefetcher& prefetcher) {
    for (i64 line = 0; line < lines;) {
      const i64 end = std::min(lines, line + 16 / count);
      prefetcher.pace((end - line) * used);
      TREEFOLD_KEEP_LOOP
      for (; line < end; ++line) subtrees<count>(in.down(line)).write(out, line * lanes);
    }
  }

  /// How the end of a line of `width` is joined at each level.
  class Pairings {
   public:
    HWY_INLINE Pairings(i64 width, int first_level, int levels) {
      const i64 last = (width - 1) / lanes;
      for (int level = first_level; level < levels; ++level) {
        const i64 count = i64{1} << level;
        by_level_[level] = N::pairing(lanes, width - (last & -2 * count) * lanes, count);
      }
    }

    HWY_INLINE const typename N::Pairing& operator[](int level) const { return by_level_[level]; }

   private:
    std::array<typename N::Pairing, ceil_log2(max_width / lanes)> by_level_;
  };

  /// Folds a line whose length is no power of two, through so many `levels`. `last` is the number
  /// of its last vector. If `last` has a level's bit, the line there is a full subtree followed by
  /// a ragged rest; otherwise it is the rest alone.
  template <int levels>
  static HWY_INLINE N ragged(At at, i64 last, const Pairings& pairings) {
    if constexpr (levels == 0) {
      at.prefetch();
      return L::load_one(at);
    } else {
      constexpr i64 count = 1 << (levels - 1);
      N first{};
      if ((last & count) != 0) first = subtrees<count>(at);
      const N rest = ragged<levels - 1>(at.right((last & count) * lanes * size), last, pairings);
      if ((last & count) == 0) first = rest;
      return N::pair_up(first, rest, pairings[levels - 1]);
    }
  }

  /// For lines of at most half of `unrolled` vectors, of any width.
  template <int levels = 1>
  static HWY_NOINLINE void ragged_lines_to_vectors(States out, At in, Extent extent,
                                                   Prefetcher& prefetcher) {
    constexpr i64 half = 1 << (levels - 1);
    const auto [lines, width] = extent;
    const i64 last = (width - 1) / lanes;
    if constexpr (levels + 1 < unrolled_levels) {
      if (last >= 2 * half) return ragged_lines_to_vectors<levels + 1>(out, in, extent, prefetcher);
    }
    const Pairings pairings(width, 0, levels);
    for (i64 line = 0; line < lines;) {
      const i64 end = std::min(lines, line + unrolled / half);
      prefetcher.pace((end - line) * width);
      TREEFOLD_KEEP_LOOP
      for (; line < end; ++line) {
        // `last` has this bit already, but the compiler does not know.
        ragged<levels>(in.down(line), last | half, pairings).write(out, line * lanes);
      }
    }
  }

  /// A longer line is taken in *steps* of `unrolled` vectors, which are joined as a binary counter
  /// counts. The last step, which may be ragged, then rises through every level.
  static HWY_NOINLINE void long_lines_to_vectors(States out, At in, Extent extent,
                                                 Prefetcher& prefetcher) {
    constexpr i64 stride = unrolled * lanes;
    const auto [lines, width] = extent;
    const i64 last = (width - 1) / lanes;
    const i64 last_step = last / unrolled;
    const i64 full_steps = width / stride;
    const int levels = ceil_log2(last + 1);
    const Pairings pairings(width, full_steps > last_step ? unrolled_levels : 0, levels);
    std::array<N, ceil_log2(max_width / stride) + 1> stack;
    for (i64 line = 0; line < lines; ++line) {
      At at = in.down(line);
      std::size_t depth = 0;
      N nodes{};
      for (i64 step = 0; step < full_steps; ++step, at = at.right(stride * size)) {
        prefetcher.pace(stride);
        nodes = subtrees<unrolled>(at);
        if (step == last_step) break;
        T length = unrolled;
        for (i64 carry = step; carry % 2 == 1; carry /= 2, length *= 2) {
          nodes = N::pair_up(stack[--depth], nodes, length);
        }
        stack[depth++] = nodes;
      }
      if (full_steps == last_step) {
        prefetcher.pace(width % stride);
        nodes = ragged<unrolled_levels>(at, last, pairings);
      }
      for (int level = unrolled_levels; level < levels; ++level) {
        const N first = (last >> level & 1) != 0 ? stack[--depth] : nodes;
        nodes = N::pair_up(first, nodes, pairings[level]);
      }
      nodes.write(out, line * lanes);
    }
  }

  /// Folds each line to one vector of subtrees.
  static HWY_NOINLINE void lines_to_vectors(States out, At in, Extent extent,
                                            Prefetcher& prefetcher) {
    const auto [lines, width] = extent;
    if (width > unrolled / 2 * lanes) return long_lines_to_vectors(out, in, extent, prefetcher);
    if (width > lanes && width != floor_pow2(width)) {
      return ragged_lines_to_vectors(out, in, extent, prefetcher);
    }
    switch (width / lanes) {
      case 2: return short_lines_to_vectors<2>(out, in, lines, width, prefetcher);
      case 4: return short_lines_to_vectors<4>(out, in, lines, width, prefetcher);
      case 8: return short_lines_to_vectors<8>(out, in, lines, width, prefetcher);
      default: return short_lines_to_vectors<1>(out, in, lines, width, prefetcher);
    }
  }
};

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
