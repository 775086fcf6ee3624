// Trees across lines, in which each lane has a column. No shuffle is needed: vectors from
// neighbouring lines are combined as the tree's nodes are, eight lines at a time in registers.
#if defined(TREEFOLD_ACROSS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TREEFOLD_ACROSS_INL
#undef TREEFOLD_ACROSS_INL
#else
#define TREEFOLD_ACROSS_INL
#endif

#include "backend/cpu/kernels/leaves-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {

/// `L` is the `Leaves`. `C` holds the subtrees of the columns that are taken at once: `N`, or its
/// twins.
template <typename L>
class Across {
 public:
  static constexpr i64 max_lines = 128;

  static void fold(const States& out, const FoldArgs& args, Prefetcher& prefetcher) {
    const auto [lines, width] = args.extent;
    const At in = At::start_of(args);
    if (lines <= unrolled_lines / 2) return fold_fewest_lines(out, in, args.extent, prefetcher);
    if constexpr (L::has_twins) {
      // Twins are put in order at the end, which takes enough lines to repay, and pad further.
      const bool fills_twins = 8 * round_up(width, 2 * lanes) <= 9 * round_up(width, lanes);
      if (lines >= unrolled_lines && fills_twins) {
        return fold_lines<Twins<N>>(out, in, args.extent, prefetcher);
      }
    }
    fold_lines<N>(out, in, args.extent, prefetcher);
  }

 private:
  using T = typename L::T;
  using N = typename L::N;
  using At = typename L::At;
  static constexpr i64 lanes = N::lanes;
  static constexpr i64 size = L::size;

  template <typename C, i64 count>
  static HWY_INLINE C columns(At at) {
    if constexpr (count > 1) {
      constexpr i64 left = floor_pow2(count - 1);
      return C::combine(columns<C, left>(at), columns<C, count - left>(at.down(left)), left,
                        N::share_of(left, count - left));
    } else if constexpr (std::is_same_v<C, N>) {
      return L::load_one(at);
    } else {
      return L::load_twins(at);
    }
  }

  /// The same for fewer than `unrolled_lines`.
  template <typename C>
  static HWY_INLINE C few_columns(At at, i64 count) {
    switch (count) {
      case 1: return columns<C, 1>(at);
      case 2: return columns<C, 2>(at);
      case 3: return columns<C, 3>(at);
      case 4: return columns<C, 4>(at);
      case 5: return columns<C, 5>(at);
      case 6: return columns<C, 6>(at);
      default: return columns<C, 7>(at);
    }
  }

  static constexpr i64 unrolled_lines = 8;

  /// Writes `fold` of each `C` of columns.
  template <typename C, typename Fold>
  static HWY_INLINE void for_each_vector(States out, At in, Extent extent, Prefetcher& prefetcher,
                                         Fold fold) {
    const auto [lines, width] = extent;
    const i64 step = std::max<i64>(16 / lines, 2) * C::lanes;
    for (i64 row = 0; row < width;) {
      const i64 end = std::min(width, row + step);
      prefetcher.pace(lines * (end - row));
      TREEFOLD_KEEP_LOOP
      for (; row < end; row += C::lanes) fold(in.right(row * size)).write(out, row);
    }
  }

  /// At most one group of `unrolled_lines`, and then the rest.
  template <typename C>
  static HWY_INLINE void fold_few_lines(States out, At in, Extent extent, Prefetcher& prefetcher) {
    const i64 rest = extent.lines % unrolled_lines;
    const i64 whole = extent.lines - rest;
    const T share = N::share_of(unrolled_lines, rest);
    for_each_vector<C>(out, in, extent, prefetcher, [=](At at) HWY_ATTR {
      const C later = rest > 0 ? few_columns<C>(at.down(whole), rest) : C{};
      if (whole == 0) return later;
      const C group = columns<C, unrolled_lines>(at);
      return rest > 0 ? C::combine(group, later, unrolled_lines, share) : group;
    });
  }

  /// Subtrees of eight lines are joined as a binary counter counts: each is merged with the one
  /// before while the two are equally long. What is left in the end joins from the shortest to the
  /// longest.
  template <typename C>
  static HWY_NOINLINE void fold_lines(States out, At in, Extent extent, Prefetcher& prefetcher) {
    const auto [lines, width] = extent;
    const i64 groups = lines / unrolled_lines;
    const i64 rest = lines % unrolled_lines;
    if (groups <= 1) return fold_few_lines<C>(out, in, extent, prefetcher);
    constexpr i64 levels = ceil_log2(max_lines / unrolled_lines) + 1;
    std::array<T, levels> counts{};
    std::array<T, levels> shares{};
    for (i64 left = lines - rest; N::moments && left > 0; left &= left - 1) {
      const int level = std::popcount(static_cast<u64>(left)) - 1;
      counts[level] = static_cast<T>(left & -left);
      shares[level] = N::share_of(left & -left, lines - left);
    }
    std::array<C, levels> stack;
    for (i64 row = 0; row < width; row += C::lanes) {
      At at = in.right(row * size);
      const i64 used = std::min(C::lanes, width - row);
      std::size_t depth = 0;
      C nodes;
      for (i64 group = 0;;) {
        prefetcher.pace((group == 0 ? unrolled_lines + rest : unrolled_lines) * used);
        nodes = columns<C, unrolled_lines>(at);
        at = at.down(unrolled_lines);
        T length = unrolled_lines;
        for (i64 carry = group; carry % 2 == 1; carry /= 2, length *= 2) {
          nodes = C::combine(stack[--depth], nodes, length);
        }
        if (++group == groups) break;
        stack[depth++] = nodes;
      }
      if (rest > 0) {
        nodes = C::combine(nodes, few_columns<C>(at, rest), counts[depth], shares[depth]);
      }
      while (depth-- > 0) nodes = C::combine(stack[depth], nodes, counts[depth], shares[depth]);
      nodes.write(out, row);
    }
  }

  /// The fewest lines have loops of their own, since a branch for each vector would cost as much as
  /// their arithmetic.
  template <i64 count = 1>
  static HWY_INLINE void fold_fewest_lines(States out, At in, Extent extent,
                                           Prefetcher& prefetcher) {
    if constexpr (count < unrolled_lines / 2) {
      if (extent.lines > count) return fold_fewest_lines<count + 1>(out, in, extent, prefetcher);
    }
    for_each_vector<N>(out, in, extent, prefetcher,
                       [=](At at) HWY_ATTR { return columns<N, count>(at); });
  }
};

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
