// Extrema of every type, compared as the keys of keys-inl.hpp.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/extrema.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/columns-inl.hpp"
#include "backend/cpu/kernels/keys-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace {

/// `I` is the signed integer of the element's size.
template <typename I, bool floats>
class Extrema {
 public:
  static FoldKernel kernel(bool with_index, bool along) {
    FoldKernel found{best_across, merge<false>, FoldRanges::Following, 1 << 20};
    if (with_index) found = {locate_across, merge<true>, FoldRanges::Following, max_count};
    if (along) {
      found = with_index
                  ? FoldKernel{locate_along, merge<true>, FoldRanges::Any, max_count * group,
                               112 / size}
                  : FoldKernel{best_along, merge<false>, FoldRanges::Any, 1 << 20, 256 / size};
    }
    if constexpr (!floats) found.is_settled = is_settled;
    return found;
  }

  static FoldKernel bounds() {
    return {bounds_along, merge_bounds, FoldRanges::Any, 1 << 20, 512 / size};
  }

 private:
  using D = Tag<I>;
  using V = hn::Vec<D>;
  static constexpr i64 lanes = lanes_of<D>;
  static constexpr i64 size = sizeof(I);
  static constexpr I lowest = std::numeric_limits<I>::min();
  static constexpr I highest = std::numeric_limits<I>::max();
  static constexpr i64 group = 8 * lanes;
  /// Lanes count up to this, which fits the narrowest.
  static constexpr i64 max_count = 64;

  static HWY_INLINE V splat(i64 value) { return hn::Set(D(), static_cast<I>(value)); }

  static HWY_INLINE std::array<I, lanes> to_array(V vector) {
    std::array<I, lanes> values;
    hn::StoreU(vector, D(), values.data());
    return values;
  }

  template <typename Tag>
  static HWY_INLINE hn::TFromD<Tag> greatest_lane(Tag /*d*/, hn::Vec<Tag> vector) {
    if constexpr (lanes_of<Tag> == 1) {
      return hn::GetLane(vector);
    } else {
      const hn::Half<Tag> half;
      return greatest_lane(half, hn::Max(hn::LowerHalf(half, vector), UpperHalf(half, vector)));
    }
  }

  template <bool zeros_tie>
  using Keys = RankingKeys<I, floats, zeros_tie>;

  /// Whether any lane holds an integer that no other can outrank.
  static HWY_INLINE bool has_top(V keys, V top) {
    return !floats && !hn::AllFalse(D(), hn::Eq(keys, top));
  }

  static bool is_settled(const States& states, i64 rows, const Ranking& ranking) {
    const Keys<true> key(ranking);
    for (i64 row = 0; row < rows; row += lanes) {
      const auto is_open = hn::Lt(key(load(D(), states[0], row)), key.top());
      if (!hn::AllFalse(D(), hn::And(is_open, hn::FirstN(D(), std::min(lanes, rows - row))))) {
        return false;
      }
    }
    return true;
  }

  /// The greatest key in each lane of at most one group of elements.
  template <typename Key>
  static HWY_INLINE V greatest_keys(const Key& key, const std::byte* data, i64 count, i64 lead) {
    V best = splat(lowest);
    if (HWY_LIKELY(count >= group)) {
      for (i64 i = 0; i < group; i += lanes) {
        best = hn::Max(best, key(load_ahead(D(), data, i, lead)));
      }
      return best;
    }
    for (i64 i = 0; i < count; i += lanes) {
      const auto inside = hn::FirstN(D(), std::min(lanes, count - i));
      best = hn::IfThenElse(inside, hn::Max(best, key(load_ahead(D(), data, i, lead))), best);
    }
    return best;
  }

  /// A shortcut for whole groups of floats that computes no keys. Where NaNs win, each lane's best
  /// is one of three extremes of its raw bits: the signed maximum, the unsigned maximum and the
  /// unsigned minimum. Those take in the greatest magnitude of each sign, and the value that is
  /// nearest to the other sign.
  static HWY_INLINE std::array<V, 3> candidates(const std::byte* data, i64 count, i64 lead,
                                                Prefetcher& prefetcher) {
    const hn::RebindToUnsigned<D> du;
    V signed_max = load(D(), data);
    auto unsigned_max = load(du, data);
    auto unsigned_min = unsigned_max;
    for (i64 start = 0; start < count; start += group) {
      prefetcher.pace(group);
      for (i64 i = 0; i < group; i += lanes) {
        const V bits = load_ahead(D(), data + start * size, i, lead);
        signed_max = hn::Max(signed_max, bits);
        unsigned_max = hn::Max(unsigned_max, hn::BitCast(du, bits));
        unsigned_min = hn::Min(unsigned_min, hn::BitCast(du, bits));
      }
    }
    return {signed_max, hn::BitCast(D(), unsigned_max), hn::BitCast(D(), unsigned_min)};
  }

  /// Each field of the states takes the best by one of the `keys`.
  template <std::size_t count>
  static HWY_INLINE void bests_along(const std::array<Keys<false>, count>& keys, const States& out,
                                     const FoldArgs& args, Prefetcher& prefetcher) {
    const auto [lines, width] = args.extent;
    const i64 whole = floats && args.ranking.nan_wins ? width / group * group : 0;
    for (i64 line = 0; line < lines; ++line) {
      const std::byte* data = args.in[0].data + line * args.in[0].line;
      std::array<V, 3> some{};
      if (whole > 0) some = candidates(data, whole, args.lead, prefetcher);
      for (std::size_t field = 0; field < count; ++field) {
        const Keys<false>& key = keys[field];
        V best =
            whole > 0 ? hn::Max(key(some[0]), hn::Max(key(some[1]), key(some[2]))) : splat(lowest);
        for (i64 start = whole; start < width; start += group) {
          if (field == 0) prefetcher.pace(std::min(group, width - start));
          best = hn::Max(best, greatest_keys(key, data + start * size, width - start, args.lead));
          if (has_top(best, key.top())) break;
        }
        put(out[field], line, hn::GetLane(key.bits(splat(greatest_lane(D(), best)))));
      }
    }
  }

  static void best_along(const States& out, const FoldArgs& args, Prefetcher& prefetcher) {
    bests_along<1>({Keys<false>(args.ranking)}, out, args, prefetcher);
  }

  static HWY_INLINE Ranking reversed(Ranking ranking) {
    ranking.flip ^= lowest;
    return ranking;
  }

  static void bounds_along(const States& out, const FoldArgs& args, Prefetcher& prefetcher) {
    bests_along<2>({Keys<false>(args.ranking), Keys<false>(reversed(args.ranking))}, out, args,
                   prefetcher);
  }

  static void merge_bounds(const States& left, const States& right, const SubtreePair& pair) {
    merge<false>(left, right, pair);
    merge<false>({left[1]}, {right[1]}, {.rows = pair.rows, .ranking = reversed(pair.ranking)});
  }

  /// Each lane notes the first group that held its best, and only that group is searched. The
  /// search ends in a mispredicted branch, which only a long line repays.
  static void locate_along(const States& out, const FoldArgs& args, Prefetcher& prefetcher) {
    const auto [lines, width] = args.extent;
    if (width <= std::min<i64>(4 * group, highest))
      return locate_in_short_lines(out, args, prefetcher);
    const Keys<true> key(args.ranking);
    for (i64 line = 0; line < lines; ++line) {
      const std::byte* data = args.in[0].data + line * args.in[0].line;
      V best = splat(lowest);
      V where = splat(0);
      for (i64 start = 0; start < width; start += group) {
        prefetcher.pace(std::min(group, width - start));
        const V keys = greatest_keys(key, data + start * size, width - start, args.lead);
        where = hn::IfThenElse(hn::Gt(keys, best), splat(-(start / group)), where);
        best = hn::Max(best, keys);
        if (has_top(best, key.top())) break;
      }
      const V winner = splat(greatest_lane(D(), best));
      i64 index =
          -group * greatest_lane(D(), hn::IfThenElse(hn::Eq(best, winner), where, splat(lowest)));
      while (hn::AllFalse(D(), hn::Eq(key(load(D(), data, index)), winner))) index += lanes;
      index += hn::FindFirstTrue(D(), hn::Eq(key(load(D(), data, index)), winner));
      put(out[0], line, get<I>(data, index));
      put(out[1], line, args.position + index);
    }
  }

  /// Each lane notes the *rank* of its best: the complement of its index, so that the first wins.
  static void locate_in_short_lines(States out, FoldArgs args, Prefetcher& prefetcher) {
    const Keys<true> key(args.ranking);
    const auto [lines, width] = args.extent;
    const i64 last = (width - 1) / lanes * lanes;
    const auto inside = hn::FirstN(D(), width - last);
    for (i64 line = 0; line < lines; ++line) {
      prefetcher.pace(width);
      const std::byte* data = args.in[0].data + line * args.in[0].line;
      V best = splat(lowest);
      V here = hn::Not(hn::Iota(D(), 0));
      V ranks = here;
      for (i64 i = 0; i < last; i += lanes, here = hn::Sub(here, splat(lanes))) {
        const V keys = key(load_ahead(D(), data, i, args.lead));
        ranks = hn::IfThenElse(hn::Gt(keys, best), here, ranks);
        best = hn::Max(best, keys);
      }
      const V keys = hn::IfThenElse(inside, key(load_ahead(D(), data, last, args.lead)), best);
      ranks = hn::IfThenElse(hn::Gt(keys, best), here, ranks);
      const i64 index = ~rank_of_best(hn::Max(best, keys), ranks);
      put(out[0], line, get<I>(data, index));
      put(out[1], line, args.position + index);
    }
  }

  /// Where a key and a rank fit one wider integer, a single search finds both.
  static HWY_INLINE I rank_of_best(V keys, V ranks) {
    if constexpr (size == 8 || lanes == 1) {
      const auto is_best = hn::Eq(keys, splat(greatest_lane(D(), keys)));
      return greatest_lane(D(), hn::IfThenElse(is_best, ranks, splat(lowest)));
    } else {
      const hn::RepartitionToWide<D> d;
      const auto both = hn::Max(hn::BitCast(d, InterleaveLower(D(), ranks, keys)),
                                hn::BitCast(d, InterleaveUpper(D(), ranks, keys)));
      return static_cast<I>(greatest_lane(d, both));
    }
  }

  /// Where to take the vector for columns from `start`. What follows the last column's state may
  /// belong to the next run of columns, so a last vector moves back rather than pass it.
  static HWY_INLINE i64 vector_at(i64 start, i64 width) {
    return std::min(start, std::max<i64>(width - lanes, 0));
  }

  static void best_across(const States& states, const FoldArgs& args, Prefetcher& prefetcher) {
    const Keys<false> key(args.ranking);
    const auto [lines, width] = args.extent;
    const TileView in = args.in[0];
    std::byte* const out = states[0];
    const std::byte* const first = args.resumes ? out : in.data;
    const i64 first_line = args.resumes ? 0 : 1;
    for (i64 start = 0; start < width; start += lanes) {
      const i64 row = vector_at(start, width);
      V best = key(load(D(), first, row));
      go_down(in.data + row * size, in.line, first_line, lines, std::min(lanes, width - start),
              prefetcher,
              [&](const std::byte* at) HWY_ATTR { best = hn::Max(best, key(load(D(), at))); });
      store(out, row, key.bits(best));
    }
  }

  /// `where` is the line of each lane's best, or -1 while the state that it resumed from still
  /// wins.
  static void locate_across(const States& states, const FoldArgs& args, Prefetcher& prefetcher) {
    const Keys<true> key(args.ranking);
    const auto [lines, width] = args.extent;
    const TileView in = args.in[0];
    const States out = states;
    const i64 position = args.position;
    const std::byte* const first = args.resumes ? out[0] : in.data;
    const i64 first_line = args.resumes ? 0 : 1;
    for (i64 start = 0; start < width; start += lanes) {
      const i64 row = vector_at(start, width);
      V element = load(D(), first, row);
      V best = key(element);
      V where = splat(first_line - 1);
      V here = where;
      const auto take = [&](const std::byte* at) HWY_ATTR {
        const V bits = load(D(), at);
        const V keys = key(bits);
        const auto wins = hn::Gt(keys, best);
        here = hn::Add(here, splat(1));
        element = hn::IfThenElse(wins, bits, element);
        where = hn::IfThenElse(wins, here, where);
        best = hn::Max(best, keys);
      };
      go_down(in.data + row * size, in.line, first_line, lines, std::min(lanes, width - start),
              prefetcher, take);
      store(out[0], row, element);
      store_indices(out[1] + row * bytes_of<i64>, position, where);
    }
  }

  /// Stores `position` plus each offset that is not negative.
  static HWY_INLINE void store_indices(std::byte* indices, i64 position, V where) {
    const Tag<i64> d;
    const hn::Rebind<i32, Tag<i64>> d32;
    const auto offsets = to_array(where);
    for (i64 i = 0; i < lanes; i += lanes_of<Tag<i64>>) {
      const auto narrow = hn::LoadU(hn::Rebind<I, Tag<i64>>(), offsets.data() + i);
      hn::Vec<Tag<i64>> offset;
      if constexpr (size == 8) offset = narrow;
      if constexpr (size == 4) offset = hn::PromoteTo(d, narrow);
      if constexpr (size < 4) offset = hn::PromoteTo(d, hn::PromoteTo(d32, narrow));
      store(indices, i,
            hn::IfThenElse(hn::Lt(offset, hn::Zero(d)), load(d, indices, i),
                           hn::Add(offset, hn::Set(d, position))));
    }
  }

  template <bool with_index>
  static void merge(const States& left_states, const States& right_states,
                    const SubtreePair& pair) {
    const Keys<with_index> key(pair.ranking);
    const i64 rows = pair.rows;
    const States left = left_states;
    const States right = right_states;
    for (i64 row = 0; row < rows; row += lanes) {
      const V earlier = load(D(), left[0], row);
      const V later = load(D(), right[0], row);
      const auto wins = hn::Gt(key(later), key(earlier));
      store(left[0], row, hn::IfThenElse(wins, later, earlier));
      if constexpr (with_index) {
        const auto won = to_array(hn::VecFromMask(D(), wins));
        TREEFOLD_KEEP_LOOP
        TREEFOLD_LANES_ARE_INDEPENDENT
        for (i64 i = 0; i < lanes; ++i) {
          const i64 index = get<i64>(left[1], row + i);
          put(left[1], row + i, index ^ ((index ^ get<i64>(right[1], row + i)) & won[i]));
        }
      }
    }
  }
};

}  // namespace

FoldKernel find_extremum(DType source, bool with_index, bool along) {
  return with_key_type(source, [&]<typename I, bool floats>() {
    return Extrema<I, floats>::kernel(with_index, along);
  });
}

FoldKernel find_bounds(DType source) {
  return with_size(size_of(source),
                   []<typename U>(U) { return Extrema<std::make_signed_t<U>, true>::bounds(); });
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
