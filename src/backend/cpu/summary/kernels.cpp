// Summarises dense elements a *block* at a time: a few thousand, which stay in the first-level
// cache for all three steps.
//
//  1. The extremes and the zeros are tallied, which also shows whether the block holds a NaN or an
//     infinity.
//  2. Elements that are neither float32 nor float64 are converted to one of those.
//  3. The block is folded in float64, a level of the tree at a time. Going depth first would save
//     stores, but its long chains of dependent instructions take longer than those do.
//
// A block may start and end anywhere in the tree. At each level, a first or last node whose sibling
// lies outside the block is one of its maximal subtrees, and is set aside:
//
//     level 0    [3] 4  5  6  7  8  9 [10]
//     level 1         45    67   [89]
//     level 2          [4567]
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/summary/kernels.cpp"
#include <hwy/foreach_target.h>

#include <algorithm>

#include "backend/cpu/cpu.hpp"
#include "backend/cpu/kernels/nodes-inl.hpp"
#include "backend/cpu/summary/summary.hpp"
#include "backend/cpu/summary/tallies-inl.hpp"
#include "numerics/types.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace {

constexpr i64 block_length = 4096;

// ---- Conversions ----

template <DType type>
HWY_INLINE void widen_floats(std::byte* to, const std::byte* from, i64 count) {
  constexpr i64 lanes = lanes_of<Tag<f32>>;
  constexpr i64 size = size_of(type);
  i64 done = 0;
  for (; done + lanes <= count; done += lanes) {
    store(to, done, load_widened<type>(Tag<f32>(), from + done * size));
  }
  if (done == count) return;
  std::array<std::byte, lanes * size> rest{};
  std::memcpy(rest.data(), from + done * size, (count - done) * size);
  store(to, done, load_widened<type>(Tag<f32>(), rest.data()));
}

template <DType type>
HWY_INLINE void widen_integers(std::byte* to, const std::byte* from, i64 count) {
  using U = hwy::UnsignedFromSize<size_of(type)>;
  using Integer = std::conditional_t<is_signed_integer(type), std::make_signed_t<U>, U>;
  using T = std::conditional_t<type == DType::Bool, bool, Integer>;
  using Wide = std::conditional_t<(sizeof(T) < 4), f32, f64>;
  TREEFOLD_LANES_ARE_INDEPENDENT
  for (i64 i = 0; i < count; ++i) put(to, i, static_cast<Wide>(get<T>(from, i)));
}

// ---- Trees ----

/// How much a tree does. Each level does all that the one before does, and is slower.
enum class Work : std::uint8_t { Moments, SumsAndScales, Skipping };

/// Folds blocks whose elements have the type `source`, which is float32 or float64.
template <DType source, Work work>
class Folder {
 public:
  static HWY_NOINLINE void fold(const std::byte* data, i64 count, const SummaryOptions& options,
                                SubtreeStack& stack, Prefetcher& prefetcher) {
    const Elements leaves{data, options.scale, options.sum_scale};
    Level level;
    std::array<Subtree, ceil_log2(block_length) + 1> tails;
    i64 first = stack.end();  // The nodes of each level are numbered from the tensor's start.
    i64 end = first + count;
    const i64 stack_end = end;
    std::size_t tail_count = 0;
    i64 length = 2;  // Of each node in `level`.
    if (!skips && first % radix == 0 && count % (radix * lanes) == 0) {
      length = radix;
      for (i64 i = 0; i < count / radix; i += lanes) {
        prefetcher.pace(radix * lanes);
        level.write(i, subtrees<radix>(leaves, i * radix));
      }
      level.end_at(count / radix);
    } else {
      if (first % 2 == 1) stack.push(leaves.at(0), 1);
      if (end % 2 == 1) tails[tail_count++] = leaves.at(count - 1);
      pair_up_leaves(level, leaves, first % 2, end / 2 - (first + 1) / 2, prefetcher);
    }
    for (first = (first + length - 1) >> ceil_log2(length), end >>= ceil_log2(length); first < end;
         first = (first + 1) / 2, end /= 2, length *= 2) {
      if (first % 2 == 1) stack.push(level.at(0, length), length);
      if (end % 2 == 1) tails[tail_count++] = level.at(end - first - 1, length);
      pair_up_level(level, first % 2, end / 2 - (first + 1) / 2, length);
    }
    while (tail_count > 0) stack.push(tails[--tail_count], floor_pow2(stack_end - stack.end()));
  }

 private:
  using D = Tag<f64>;
  using V = hn::Vec<D>;
  static constexpr i64 lanes = lanes_of<D>;
  using Element = std::conditional_t<source == DType::Float32, f32, f64>;
  static constexpr i64 size = sizeof(Element);
  static constexpr i64 paced_pairs = 64;
  /// In a block without ragged ends, subtrees of this many leaves are folded in registers.
  static constexpr i64 radix = 2 * lanes;
  static constexpr bool has_sums = work != Work::Moments;
  static constexpr bool skips = work == Work::Skipping;

  /// A `Subtree` in each lane. The fields that `work` does not need are 0.
  struct Subtrees {
    V mean;
    V deviations;
    V count;
    V sum;
    V squares;
  };

  static HWY_INLINE V constant(f64 value) { return hn::Set(D(), value); }

  struct Elements {
    const std::byte* data;
    f64 scale;
    f64 sum_scale;

    HWY_INLINE Subtrees of(V x) const {
      const V zero = hn::Zero(D());
      if constexpr (!has_sums) return {x, zero, zero, zero, zero};
      const V scaled = hn::Mul(x, constant(scale));
      const V term = hn::Mul(x, constant(sum_scale));
      if constexpr (!skips) return {scaled, zero, zero, term, hn::Mul(scaled, scaled)};
      const auto is_finite = hn::Lt(hn::Abs(x), constant(std::numeric_limits<f64>::infinity()));
      const V kept = hn::IfThenElseZero(is_finite, scaled);
      return {kept, zero, hn::IfThenElseZero(is_finite, constant(1)),
              hn::IfThenElse(is_finite, term, constant(-0.0)), hn::Mul(kept, kept)};
    }

    HWY_INLINE Subtree at(i64 index) const {
      const Subtrees nodes = of(constant(get<Element>(data, index)));
      return {hn::GetLane(nodes.mean), 0, skips ? static_cast<i64>(hn::GetLane(nodes.count)) : 1,
              hn::GetLane(nodes.sum), hn::GetLane(nodes.squares)};
    }
  };

  /// The nodes of one level above the leaves, with an array for each field that `work` needs.
  class Level {
   public:
    HWY_INLINE Subtrees read(i64 index) const {
      const auto field = [&](int which) HWY_ATTR {
        return which < fields ? hn::LoadU(D(), &arrays_[which % fields][index]) : hn::Zero(D());
      };
      return {field(0), field(1), field(4), field(2), field(3)};
    }

    HWY_INLINE void write(i64 index, const Subtrees& nodes) {
      const std::array all{nodes.mean, nodes.deviations, nodes.sum, nodes.squares, nodes.count};
      for (int i = 0; i < fields; ++i) hn::StoreU(all[i], D(), &arrays_[i][index]);
    }

    /// Whole vectors are read past the last node, where stray subnormals would slow them.
    HWY_INLINE void end_at(i64 index) {
      const V zero = hn::Zero(D());
      for (const i64 i : {index, index + lanes}) write(i, {zero, zero, zero, zero, zero});
    }

    HWY_INLINE Subtree at(i64 index, i64 length) const {
      const auto field = [&](int which) {
        return which < fields ? arrays_[which % fields][index] : 0;
      };
      return {field(0), field(1), skips ? static_cast<i64>(field(4)) : length, field(2), field(3)};
    }

   private:
    static constexpr int fields = skips ? 5 : has_sums ? 4 : 2;

    alignas(cache_line) std::array<std::array<f64, block_length / 2 + 3 * packet>, fields> arrays_;
  };

  /// The vector form of `cpu::combine`, for subtrees of `length` positions each.
  static HWY_INLINE Subtrees combine(const Subtrees& a, const Subtrees& b, i64 length) {
    const V zero = hn::Zero(D());
    const V sum = has_sums ? hn::Add(a.sum, b.sum) : zero;
    const V squares = has_sums ? hn::Add(a.squares, b.squares) : zero;
    if constexpr (skips) {
      using N = Nodes<Tree::MomentsOfNumbers, f64>;
      const N both =
          N::combine_counted({a.mean, a.deviations, a.count}, {b.mean, b.deviations, b.count});
      return {both.fields[0], both.fields[1], both.fields[2], sum, squares};
    } else {
      using N = Nodes<Tree::Moments, f64>;
      const N both =
          N::combine({a.mean, a.deviations}, {b.mean, b.deviations}, static_cast<f64>(length));
      return {both.fields[0], both.fields[1], zero, sum, squares};
    }
  }

  template <Pairs pairs, bool right>
  static HWY_INLINE Subtrees side(const Subtrees& first, const Subtrees& second) {
    return {siblings<pairs, right>(first.mean, second.mean),
            siblings<pairs, right>(first.deviations, second.deviations),
            siblings<pairs, right>(first.count, second.count),
            siblings<pairs, right>(first.sum, second.sum),
            siblings<pairs, right>(first.squares, second.squares)};
  }

  template <Pairs pairs>
  static HWY_INLINE Subtrees pair_up(const Subtrees& first, const Subtrees& second, i64 length) {
    return combine(side<pairs, false>(first, second), side<pairs, true>(first, second), length);
  }

  /// Folds the two vectors of elements from `index` on to one.
  template <Pairs pairs>
  static HWY_INLINE Subtrees pair_up(const Elements& leaves, i64 index) {
    const V first = load_widened<source>(D(), leaves.data + index * size);
    const V second = load_widened<source>(D(), leaves.data + (index + lanes) * size);
    return combine(leaves.of(siblings<pairs, false>(first, second)),
                   leaves.of(siblings<pairs, true>(first, second)), 1);
  }

  /// The same for `count` vectors. The lanes are in order if that is at least `lanes`.
  template <i64 count>
  static HWY_INLINE Subtrees subtrees(const Elements& leaves, i64 index) {
    if constexpr (count == 2) {
      return pair_up<Pairs::WithinBlocks>(leaves, index);
    } else {
      constexpr i64 half = count / 2;
      constexpr Pairs pairs = count <= lanes ? Pairs::Blocks : Pairs::Lanes;
      const Subtrees first = subtrees<half>(leaves, index);
      return pair_up<pairs>(first, subtrees<half>(leaves, index + half * lanes), half);
    }
  }

  /// Combines so many `pairs` of leaves, after skipping `offset`. It reads no other elements.
  static HWY_INLINE void pair_up_leaves(Level& level, const Elements& leaves, i64 offset, i64 pairs,
                                        Prefetcher& prefetcher) {
    const auto pairs_from = [&](i64 pair) HWY_ATTR {
      return pair_up<Pairs::Lanes>(leaves, offset + 2 * pair);
    };
    if (pairs < lanes) {
      std::array<std::byte, 2 * lanes * size> padded{};
      std::memcpy(padded.data(), leaves.data + offset * size, 2 * pairs * size);
      level.write(
          0, pair_up<Pairs::Lanes>(Elements{padded.data(), leaves.scale, leaves.sum_scale}, 0));
    } else {
      const i64 last = pairs - lanes;  // The last vector may overlap the one before.
      for (i64 start = 0; start < last; start += paced_pairs) {
        const i64 stop = std::min(last, start + paced_pairs);
        prefetcher.pace(2 * paced_pairs);
        for (i64 i = start; i < stop; i += lanes) level.write(i, pairs_from(i));
      }
      level.write(last, pairs_from(last));
    }
    level.end_at(pairs);
  }

  /// Replaces a level of nodes of `length` positions by the next.
  static HWY_INLINE void pair_up_level(Level& level, i64 offset, i64 pairs, i64 length) {
    for (i64 i = 0; i < pairs; i += lanes) {
      const i64 index = offset + 2 * i;
      level.write(i, pair_up<Pairs::Lanes>(level.read(index), level.read(index + lanes), length));
    }
  }
};

template <DType type>
void summarise(const std::byte* data, i64 count, const SummaryOptions& options, SubtreeStack& stack,
               Tally& tally, Prefetcher& prefetcher) {
  constexpr i64 size = size_of(type);
  constexpr DType wide = size < 4 || type == DType::Float32 ? DType::Float32 : DType::Float64;
  alignas(cache_line) std::array<std::byte, block_length * size_of(wide)> converted;
  while (count > 0) {
    const i64 length = count <= block_length ? count : block_length - stack.end() % block_length;
    const bool is_finite = tally_block<type>(data, length, stack.end(), tally);
    if constexpr (!is_float(type)) {
      widen_integers<type>(converted.data(), data, length);
    } else if constexpr (type != wide) {
      widen_floats<type>(converted.data(), data, length);
    }
    const auto fold = !is_finite ? Folder<wide, Work::Skipping>::fold
                      : options.with_sums || options.scale != 1
                          ? Folder<wide, Work::SumsAndScales>::fold
                          : Folder<wide, Work::Moments>::fold;
    fold(type == wide ? data : converted.data(), length, options, stack, prefetcher);
    data += length * size;
    count -= length;
  }
}

}  // namespace

SummaryKernel find_summary_kernel(DType type) {
  return [type]<std::size_t... i>(std::index_sequence<i...>) {
    const std::array<SummaryKernel, sizeof...(i)> kernels{summarise<all_dtypes[i]>...};
    return kernels[std::ranges::find(all_dtypes, type) - all_dtypes.begin()];
  }(std::make_index_sequence<all_dtypes.size()>());
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treefold::cpu {

SummaryKernel summary_kernel(DType type) {
  return TREEFOLD_CHOOSE(current_set(), find_summary_kernel)(type);
}

}  // namespace treefold::cpu
#endif
