// Float sums, products and moments in the canonical order, straight from narrow sources.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/trees.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/nodes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace {

/// `T` is the accumulator.
template <Tree tree, DType source, typename T = f32>
class Trees {
 public:
  static FoldKernel kernel(bool along) {
    if (along)
      return {
          fold_along,       N::merge,   Blocks::Subtrees, 1 << 20, (N::moments ? 192 : 112) / size,
          unrolled * lanes, fold_skewed};
    return {fold_across, N::merge, Blocks::Subtrees, max_lines, 0, max_lines};
  }

 private:
  using N = Nodes<tree == Tree::SumOfSquares ? Tree::Sum : tree, T>;
  using D = Tag<T>;
  using V = hn::Vec<D>;
  static constexpr i64 lanes = lanes_of<D>;
  static constexpr i64 size = size_of(source);
  static constexpr i64 max_lines = 128;
  static constexpr i64 unrolled = 16;  ///< Vectors along a line.

  static HWY_INLINE N leaves(V x) {
    return {tree == Tree::SumOfSquares ? hn::Mul(x, x) : x, hn::Zero(D())};
  }

  static HWY_INLINE N load_leaves(const std::byte* data) {
    return leaves(load_widened<source>(D(), data));
  }

  /// Neighbours in bfloat16 share a 32-bit lane.
  static HWY_INLINE Twins<N> load_twins(const std::byte* data) {
    const auto bits = load(Tag<u32>(), data);
    const auto odd = hn::And(bits, hn::Set(Tag<u32>(), 0xffff0000U));
    return {leaves(hn::BitCast(D(), hn::ShiftLeft<16>(bits))), leaves(hn::BitCast(D(), odd))};
  }

  // ---- Along a line ----

  /// Folds each `count` neighbours of `count` * `lanes` elements.
  template <i64 count>
  static HWY_INLINE N subtrees(const std::byte* data) {
    if constexpr (count == 1) {
      return load_leaves(data);
    } else if constexpr (count == 2 && source == DType::BFloat16) {
      const auto [even, odd] = load_twins(data);
      return N::combine(even, odd, 1);
    } else {
      constexpr i64 half = count / 2;
      return N::pair_up(subtrees<half>(data), subtrees<half>(data + half * lanes * size), half);
    }
  }

  /// `used` is how many of each line's elements count towards the prefetching.
  template <i64 count>
  static HWY_INLINE void short_lines_to_vectors(States out, Strip in, i64 lines, i64 used,
                                                Prefetcher& prefetcher) {
    for (i64 line = 0; line < lines;) {
      const i64 end = std::min(lines, line + 16 / count);
      prefetcher.pace((end - line) * used);
      TREEFOLD_KEEP_LOOP
      for (; line < end; ++line) subtrees<count>(in.data + line * in.line).write(out, line * lanes);
    }
  }

  using Pairings = std::array<typename N::Pairing, ceil_log2(unrolled)>;

  /// Takes the subtrees of a line's `last` vector up the levels. At each they follow a whole vector
  /// of subtrees if `last` has that bit, and otherwise end the line.
  template <int level>
  static HWY_INLINE N climb(N nodes, const std::byte* data, i64 last, const Pairings& pairings) {
    if constexpr (level < ceil_log2(unrolled)) {
      constexpr i64 count = 1 << level;
      if (last < count) return nodes;
      const N first =
          (last & count) != 0 ? subtrees<count>(data + (last & -2 * count) * lanes * size) : nodes;
      return climb<level + 1>(N::pair_up(first, nodes, pairings[level]), data, last, pairings);
    }
    return nodes;
  }

  /// For lines of at most `unrolled` vectors, of any width.
  static HWY_NOINLINE void ragged_lines_to_vectors(States out, Strip in, Extent extent,
                                                   Prefetcher& prefetcher) {
    const auto [lines, width] = extent;
    const i64 last = (width - 1) / lanes;
    Pairings pairings{};
    for (i64 level = 0, count = 1; count <= last; ++level, count *= 2) {
      pairings[level] = N::pairing(lanes, width - (last & -2 * count) * lanes, count);
    }
    for (i64 line = 0; line < lines; ++line) {
      prefetcher.pace(width);
      const std::byte* data = in.data + line * in.line;
      climb<0>(load_leaves(data + last * lanes * size), data, last, pairings)
          .write(out, line * lanes);
    }
  }

  /// Folds each line to one vector of subtrees.
  static HWY_NOINLINE void lines_to_vectors(States out, Strip in, Extent extent,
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

  static void fold_along(const States& out, const Block& block, Prefetcher& prefetcher) {
    const auto [lines, width] = block.extent;
    const Strip& in = block.in[0];
    i64 done = 0;
    // Whole subtrees that lie end to end fold as one line would, with a lane for each.
    if (in.line == width * size && width == floor_pow2(width)) {
      done = lines / lanes * lanes;
      lines_to_vectors(out, {in.data, in.line * lanes}, {lines / lanes, width * lanes}, prefetcher);
    }
    constexpr i64 batch = 64;
    alignas(cache_line) std::array<std::array<std::byte, batch * sizeof(V)>, 2> buffers;
    const States vectors{buffers[0].data(), buffers[1].data()};
    for (; done < lines; done += batch) {
      const i64 count = std::min(batch, lines - done);
      lines_to_vectors(vectors, {in.data + done * in.line, in.line}, {count, width}, prefetcher);
      N::fold_lanes({out[0] + done * bytes_of<T>, out[1] + done * bytes_of<T>}, vectors, count,
                    width, ceil_pow2(ceil_div(width, lanes)));
    }
  }

  // ---- Across lines ----
  // `C` holds the subtrees of the columns that are taken at once: `N`, or its twins.

  template <typename C, i64 count>
  static HWY_INLINE C columns(const std::byte* data, i64 stride) {
    if constexpr (count > 1) {
      constexpr i64 left = floor_pow2(count - 1);
      return C::combine(columns<C, left>(data, stride),
                        columns<C, count - left>(data + left * stride, stride), left,
                        N::share_of(left, count - left));
    } else if constexpr (std::is_same_v<C, N>) {
      return load_leaves(data);
    } else {
      return load_twins(data);
    }
  }

  /// The same for fewer than `unrolled_lines`.
  template <typename C>
  static HWY_INLINE C few_columns(const std::byte* data, i64 stride, i64 count) {
    switch (count) {
      case 1: return columns<C, 1>(data, stride);
      case 2: return columns<C, 2>(data, stride);
      case 3: return columns<C, 3>(data, stride);
      case 4: return columns<C, 4>(data, stride);
      case 5: return columns<C, 5>(data, stride);
      case 6: return columns<C, 6>(data, stride);
      default: return columns<C, 7>(data, stride);
    }
  }

  static constexpr i64 unrolled_lines = 8;

  /// Writes `fold` of each `C` of columns.
  template <typename C, typename Fold>
  static HWY_INLINE void for_each_vector(States out, const std::byte* data, Extent extent,
                                         Prefetcher& prefetcher, Fold fold) {
    const auto [lines, width] = extent;
    const i64 step = std::max<i64>(16 / lines, 2) * C::lanes;
    for (i64 row = 0; row < width;) {
      const i64 end = std::min(width, row + step);
      prefetcher.pace(lines * (end - row));
      TREEFOLD_KEEP_LOOP
      for (; row < end; row += C::lanes) fold(data + row * size).write(out, row);
    }
  }

  /// At most one group of `unrolled_lines`, and then the rest.
  template <typename C>
  static HWY_INLINE void fold_few_lines(States out, Strip in, Extent extent,
                                        Prefetcher& prefetcher) {
    const i64 rest = extent.lines % unrolled_lines;
    const i64 whole = extent.lines - rest;
    const T share = N::share_of(unrolled_lines, rest);
    for_each_vector<C>(out, in.data, extent, prefetcher, [=](const std::byte* data) HWY_ATTR {
      const C later = rest > 0 ? few_columns<C>(data + whole * in.line, in.line, rest) : C{};
      if (whole == 0) return later;
      const C group = columns<C, unrolled_lines>(data, in.line);
      return rest > 0 ? C::combine(group, later, unrolled_lines, share) : group;
    });
  }

  /// Each group of lines is merged with those before it as soon as they are as long. What is left
  /// in the end joins from the last.
  template <typename C>
  static HWY_NOINLINE void fold_lines(States out, Strip in, Extent extent, Prefetcher& prefetcher) {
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
      const std::byte* data = in.data + row * size;
      const i64 used = std::min(C::lanes, width - row);
      std::size_t depth = 0;
      C nodes;
      for (i64 group = 0;;) {
        prefetcher.pace((group == 0 ? unrolled_lines + rest : unrolled_lines) * used);
        nodes = columns<C, unrolled_lines>(data, in.line);
        data += unrolled_lines * in.line;
        T length = unrolled_lines;
        for (i64 carry = group; carry % 2 == 1; carry /= 2, length *= 2) {
          nodes = C::combine(stack[--depth], nodes, length);
        }
        if (++group == groups) break;
        stack[depth++] = nodes;
      }
      if (rest > 0) {
        nodes =
            C::combine(nodes, few_columns<C>(data, in.line, rest), counts[depth], shares[depth]);
      }
      while (depth-- > 0) nodes = C::combine(stack[depth], nodes, counts[depth], shares[depth]);
      nodes.write(out, row);
    }
  }

  /// The fewest lines have loops of their own, since a branch for each vector would cost as much as
  /// their arithmetic.
  template <i64 count = 1>
  static HWY_INLINE void fold_fewest_lines(States out, Strip in, Extent extent,
                                           Prefetcher& prefetcher) {
    if constexpr (count < unrolled_lines / 2) {
      if (extent.lines > count) return fold_fewest_lines<count + 1>(out, in, extent, prefetcher);
    }
    for_each_vector<N>(out, in.data, extent, prefetcher, [=](const std::byte* data) HWY_ATTR {
      return columns<N, count>(data, in.line);
    });
  }

  static void fold_across(const States& out, const Block& block, Prefetcher& prefetcher) {
    const auto [lines, width] = block.extent;
    const Strip& in = block.in[0];
    if (lines <= unrolled_lines / 2) return fold_fewest_lines(out, in, block.extent, prefetcher);
    if constexpr (source == DType::BFloat16) {
      // Twins are put in order at the end, which takes enough lines to repay, and pad further.
      const bool fills_twins = 8 * round_up(width, 2 * lanes) <= 9 * round_up(width, lanes);
      if (lines >= unrolled_lines && fills_twins) {
        return fold_lines<Twins<N>>(out, in, block.extent, prefetcher);
      }
    }
    fold_lines<N>(out, in, block.extent, prefetcher);
  }

  // ---- Across skewed lines ----

  static constexpr int unrolled_levels = ceil_log2(SkewedLines::count);
  using Phases = hn::Vec<hn::RebindToSigned<D>>;

  /// Where the phase has the bit of this level, pairs start one node earlier.
  static HWY_INLINE N pair_skewed(N before, N first, N second, Phases phases, int level) {
    const auto bit = hn::Set(hn::RebindToSigned<D>(), 1 << level);
    const auto is_late = hn::RebindMask(D(), hn::TestBit(phases, bit));
    N left = N::choose(is_late, before, first);
    N right = N::choose(is_late, first, second);
    if (level == 0) left.squares = right.squares = hn::Zero(D());
    return N::combine(left, right, static_cast<T>(1 << level));
  }

  /// `last` has the latest node of each level.
  template <int level>
  static HWY_INLINE N skewed(const std::byte* const* lines, i64 row, Phases phases,
                             std::array<N, unrolled_levels>& last) {
    if constexpr (level == 0) {
      fetch_near(*lines + row * size, 2 * cache_line);
      return load_leaves(*lines + row * size);
    } else {
      const N first = skewed<level - 1>(lines, row, phases, last);
      const N second = skewed<level - 1>(lines + (1 << (level - 1)), row, phases, last);
      const N before = last[level - 1];
      last[level - 1] = second;
      return pair_skewed(before, first, second, phases, level - 1);
    }
  }

  static HWY_INLINE Phases load_phases(const i32* phases) {
    const auto narrow = hn::LoadU(hn::Rebind<i32, D>(), phases);
    if constexpr (sizeof(T) == 4) {
      return narrow;
    } else {
      return hn::PromoteTo(hn::RebindToSigned<D>(), narrow);
    }
  }

  /// The last vector overlaps the one before it. Each has its own carries: the latest node of each
  /// level, and then the one that waits for its partner.
  static void fold_skewed(const States& states, const States& carried, const SkewedLines& lines,
                          Prefetcher& prefetcher) {
    const States out = states;
    const States carries = carried;
    const SkewedLines in = lines;
    for (i64 start = 0; start < in.width; start += lanes) {
      prefetcher.pace(SkewedLines::count * std::min(lanes, in.width - start));
      const i64 row = std::min(start, in.width - lanes);
      const auto place = [&](int slot) { return start * 2 * in.levels + slot * lanes; };
      const Phases phases = load_phases(in.phases + row);
      std::array<N, unrolled_levels> last;
      for (int i = 0; i < unrolled_levels; ++i) last[i] = N::read(carries, place(i));
      N nodes = skewed<unrolled_levels>(in.lines.data(), row, phases, last);
      for (int i = 0; i < unrolled_levels; ++i) last[i].write(carries, place(i));

      int level = unrolled_levels;
      for (i64 index = in.index; level < in.levels && index % 2 == 1; ++level, index /= 2) {
        const N before = N::read(carries, place(level));
        nodes.write(carries, place(level));
        nodes =
            pair_skewed(before, N::read(carries, place(in.levels + level)), nodes, phases, level);
      }
      level == in.levels ? nodes.write(out, row) : nodes.write(carries, place(in.levels + level));
    }
  }
};

template <Tree tree>
FoldKernel find_source(DType source, DType type, bool along) {
  switch (source) {
    case DType::Float64: return Trees<tree, DType::Float64, f64>::kernel(along);
    case DType::Float32:
      return type == DType::Float64 ? Trees<tree, DType::Float32, f64>::kernel(along)
                                    : Trees<tree, DType::Float32>::kernel(along);
    case DType::Float16: return Trees<tree, DType::Float16>::kernel(along);
    case DType::BFloat16: return Trees<tree, DType::BFloat16>::kernel(along);
    default: no_such_kernel();
  }
}

}  // namespace

FoldKernel find_tree(Tree tree, DType source, DType type, bool along) {
  switch (tree) {
    case Tree::Sum: return find_source<Tree::Sum>(source, type, along);
    case Tree::SumOfSquares: return find_source<Tree::SumOfSquares>(source, type, along);
    case Tree::Product: return find_source<Tree::Product>(source, type, along);
    case Tree::Moments: return find_source<Tree::Moments>(source, type, along);
  }
  no_such_kernel();
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
