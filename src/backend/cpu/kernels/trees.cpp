// Float sums, products and moments in the canonical order, straight from narrow sources.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/trees.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/target-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace {

/// `T` is the accumulator.
template <Tree tree, DType source, typename T = f32>
class Trees {
 public:
  static FoldKernel kernel(bool along) {
    if (along) return {fold_along, merge, Blocks::Full, 1 << 20, moments ? 96 : 32};
    return {fold_across, merge, Blocks::Ragged, max_lines};
  }

 private:
  using D = Tag<T>;
  using V = hn::Vec<D>;
  static constexpr i64 lanes = lanes_of<D>;
  static constexpr i64 size = size_of(source);
  static constexpr i64 max_lines = 128;
  static constexpr bool moments = tree == Tree::Moments;

  /// One subtree in each lane, all of one length. Only moments use `squares`.
  struct Nodes {
    V value;
    V squares;
  };

  static HWY_INLINE V fused(V a, V b, V c) {
#if HWY_TARGET == HWY_SCALAR  // Where `MulAdd` rounds twice.
    return hn::Set(D(), std::fma(hn::GetLane(a), hn::GetLane(b), hn::GetLane(c)));
#else
    return hn::MulAdd(a, b, c);
#endif
  }

  static HWY_INLINE Nodes leaves(V x) {
    return {tree == Tree::SumOfSquares ? hn::Mul(x, x) : x, hn::Zero(D())};
  }

  /// The vector form of `tf_add`, `tf_mul`, or `tf_moments_mean` and `tf_moments_squares`.
  static HWY_INLINE Nodes combine(Nodes a, Nodes b, T left_count, T share = 0.5) {
    if constexpr (moments) {
      const V delta = hn::Sub(b.value, a.value);
      const V scaled = hn::Mul(delta, hn::Set(D(), left_count * share));
      return {fused(delta, hn::Set(D(), share), a.value),
              fused(scaled, delta, hn::Add(a.squares, b.squares))};
    }
    return {tree == Tree::Product ? hn::Mul(a.value, b.value) : hn::Add(a.value, b.value),
            hn::Zero(D())};
  }

  /// Combines neighbouring lanes, through `first` and on through `second`.
  static HWY_INLINE Nodes pair_up(Nodes first, Nodes second, T count) {
#if HWY_TARGET == HWY_SCALAR
    return combine(first, second, count);
#else
    const D d;
    return combine({hn::ConcatEven(d, second.value, first.value),
                    hn::ConcatEven(d, second.squares, first.squares)},
                   {hn::ConcatOdd(d, second.value, first.value),
                    hn::ConcatOdd(d, second.squares, first.squares)},
                   count);
#endif
  }

  static HWY_INLINE Nodes load_leaves(const std::byte* data) {
    return leaves(load_widened<source>(D(), data));
  }

  // ---- Along a line ----

  /// Folds each `count` neighbours of `count` * `lanes` elements.
  template <i64 count>
  static HWY_INLINE Nodes subtrees(const std::byte* data) {
    if constexpr (count == 1) {
      return load_leaves(data);
    } else if constexpr (count == 2 && source == DType::BFloat16) {
      // Neighbours share a 32-bit lane, so the lowest level needs no shuffle.
      const auto bits = load(Tag<u32>(), data);
      const auto odd = hn::And(bits, hn::Set(Tag<u32>(), 0xffff0000U));
      return combine(leaves(hn::BitCast(D(), hn::ShiftLeft<16>(bits))),
                     leaves(hn::BitCast(D(), odd)), 1);
    } else {
      constexpr i64 half = count / 2;
      return pair_up(subtrees<half>(data), subtrees<half>(data + half * lanes * size), half);
    }
  }

  static HWY_INLINE Nodes subtrees(const std::byte* data, i64 count, Prefetcher& prefetcher) {
    constexpr i64 unrolled = 16;
    if (count < unrolled) {
      prefetcher.pace(count * lanes);
      return count == 8 ? subtrees<8>(data) : count == 4 ? subtrees<4>(data) : subtrees<2>(data);
    }
    std::array<Nodes, 20> stack;
    std::size_t depth = 0;
    for (i64 step = 0; step < count / unrolled; ++step, data += unrolled * lanes * size) {
      prefetcher.pace(unrolled * lanes);
      Nodes nodes = subtrees<unrolled>(data);
      T length = unrolled;
      for (i64 carry = step; carry % 2 == 1; carry /= 2, length *= 2) {
        nodes = pair_up(stack[--depth], nodes, length);
      }
      stack[depth++] = nodes;
    }
    return stack[0];
  }

  static HWY_INLINE T lane(V vector, i64 index) {
    std::array<std::byte, sizeof vector> bytes;
    store(bytes.data(), 0, vector);
    return get<T>(bytes.data(), index);
  }

  static void fold_along(const States& out, const Block& block, Prefetcher& prefetcher) {
    const auto [lines, width] = block.extent;
    // A block that is shorter than a vector is folded along with its neighbours.
    const i64 skipped = block.position % lanes;
    const i64 result = skipped >> ceil_log2(width);
    const i64 per_lane = std::max<i64>(width / lanes, 1);
    for (i64 line = 0; line < lines; ++line) {
      const std::byte* data = block.in[0].data + line * block.in[0].line - skipped * size;
      Nodes nodes = per_lane == 1 ? load_leaves(data) : subtrees(data, per_lane, prefetcher);
      T length = static_cast<T>(per_lane);
      for (i64 done = per_lane; done < width; done *= 2, length *= 2) {
        nodes = pair_up(nodes, nodes, length);
      }
      put(out[0], line, lane(nodes.value, result));
      if constexpr (moments) {
        put(out[1], line, lane(nodes.squares, result));
        put(out[2], line, width);
      }
    }
  }

  // ---- Across lines ----

  template <i64 count>
  static HWY_INLINE Nodes columns(const std::byte* data, i64 stride) {
    if constexpr (count == 1) {
      return load_leaves(data);
    } else {
      constexpr i64 left = floor_pow2(count - 1);
      return combine(columns<left>(data, stride),
                     columns<count - left>(data + left * stride, stride), left,
                     share_of(left, count - left));
    }
  }

  static HWY_INLINE Nodes load_nodes(const States& states, i64 row) {
    return {load(D(), states[0], row), moments ? load(D(), states[1], row) : hn::Zero(D())};
  }

  static HWY_INLINE void store_nodes(const States& states, i64 row, Nodes nodes, i64 count) {
    store(states[0], row, nodes.value);
    if constexpr (moments) {
      store(states[1], row, nodes.squares);
      for (i64 i = 0; i < lanes; i += lanes_of<Tag<i64>>) {
        store(states[2], row + i, hn::Set(Tag<i64>(), count));
      }
    }
  }

  /// `count` is a power of two.
  static HWY_INLINE Nodes columns(const std::byte* data, i64 stride, i64 count,
                                  Prefetcher& prefetcher) {
    constexpr i64 unrolled = 8;
    if (count < unrolled) {
      prefetcher.pace(count * lanes);
      if (count == 4) return columns<4>(data, stride);
      return count == 2 ? columns<2>(data, stride) : columns<1>(data, stride);
    }
    std::array<Nodes, ceil_log2(max_lines / unrolled)> stack;
    std::size_t depth = 0;
    for (i64 step = 0;; ++step, data += unrolled * stride) {
      prefetcher.pace(unrolled * lanes);
      Nodes nodes = columns<unrolled>(data, stride);
      T length = unrolled;
      for (i64 carry = step; carry % 2 == 1; carry /= 2, length *= 2) {
        nodes = combine(stack[--depth], nodes, length);
      }
      if (step + 1 == count / unrolled) return nodes;
      stack[depth++] = nodes;
    }
  }

  static HWY_INLINE T share_of(i64 left_count, i64 right_count) {
    if constexpr (sizeof(T) == 8) return tf_moments_share_f64(left_count, right_count);
    return tf_moments_share_f32(left_count, right_count);
  }

  template <i64 count>
  static void fold_few_lines(States out, Strip in, i64 width, Prefetcher& prefetcher) {
    for (i64 start = 0; start < width; start += chunk) {
      prefetcher.pace(count * chunk);
      TREEFOLD_KEEP_LOOP
      for (i64 row = start; row < start + chunk; row += lanes) {
        store_nodes(out, row, columns<count>(in.data + row * size, in.line), count);
      }
    }
  }

  static void fold_across(const States& out, const Block& block, Prefetcher& prefetcher) {
    const auto [lines, width] = block.extent;
    switch (lines) {
      case 1: return fold_few_lines<1>(out, block.in[0], width, prefetcher);
      case 2: return fold_few_lines<2>(out, block.in[0], width, prefetcher);
      case 3: return fold_few_lines<3>(out, block.in[0], width, prefetcher);
      case 4: return fold_few_lines<4>(out, block.in[0], width, prefetcher);
      case 8: return fold_few_lines<8>(out, block.in[0], width, prefetcher);
      default: return fold_lines(out, block.in[0], block.extent, prefetcher);
    }
  }

  /// The lines make one full subtree for each bit of their count, which join from the last.
  static void fold_lines(States out, Strip in, Extent extent, Prefetcher& prefetcher) {
    const auto [lines, width] = extent;
    std::array<T, ceil_log2(max_lines) + 1> shares{};
    for (i64 rest = lines, k = 0; moments && rest > 0; rest &= rest - 1) {
      shares[k++] = share_of(rest & -rest, lines - rest);
    }
    for (i64 row = 0; row < width; row += lanes) {
      Nodes nodes{};
      for (i64 rest = lines, k = 0; rest > 0; rest &= rest - 1, ++k) {
        const i64 count = rest & -rest;
        const std::byte* data = in.data + (rest - count) * in.line + row * size;
        const Nodes earlier = columns(data, in.line, count, prefetcher);
        nodes = k == 0 ? earlier : combine(earlier, nodes, static_cast<T>(count), shares[k]);
      }
      store_nodes(out, row, nodes, lines);
    }
  }

  /// Nothing is skipped, so every row has the same counts.
  static void merge(const States& left_states, const States& right_states, i64 rows,
                    const Ranking& /*ranking*/) {
    const States left = left_states;
    const States right = right_states;
    const i64 left_count = moments ? get<i64>(left[2]) : 1;
    const i64 right_count = moments ? get<i64>(right[2]) : 1;
    const T share = share_of(left_count, right_count);
    for (i64 row = 0; row < rows; row += lanes) {
      const Nodes nodes =
          combine(load_nodes(left, row), load_nodes(right, row), static_cast<T>(left_count), share);
      store_nodes(left, row, nodes, left_count + right_count);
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
