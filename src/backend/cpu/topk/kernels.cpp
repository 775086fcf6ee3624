// The vector loops of top-k.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/topk/kernels.cpp"
#include "backend/cpu/topk/kernels.hpp"

#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/keys-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace {

template <typename I, bool floats>
class Selector {
 public:
  static i64 filter(const std::byte* data, i64 count, const Ranking& ranking, i64 threshold,
                    i32* offsets, i64* keys) {
    if (threshold > Keys::highest) return 0;
    const Keys key(ranking);
    const V least = hn::Set(D(), static_cast<I>(std::max<i64>(threshold, Keys::lowest)));
    i64 found = 0;
    for (i64 start = 0; start < count; start += lanes) {
      const V candidates = key(load(D(), data, start));
      if (HWY_LIKELY(hn::AllTrue(D(), hn::Lt(candidates, least)))) continue;
      std::array<I, lanes> values;
      hn::StoreU(candidates, D(), values.data());
      for (i64 i = 0; i < std::min(lanes, count - start); ++i) {
        offsets[found] = static_cast<i32>(start + i);
        keys[found] = values[i];
        found += values[i] >= threshold ? 1 : 0;
      }
    }
    return found;
  }

  static void insert(const Leaders& leaders, const FoldArgs& args, Prefetcher& prefetcher) {
    const Keys key(args.ranking);
    const auto [lines, width] = args.extent;
    const TileView in = args.in[0];
    const auto [keys, positions, pitch, k] = leaders;
    const i64 first = args.position;
    for (i64 line = 0; line < lines; ++line) {
      prefetcher.pace(width);
      const V here = hn::Set(D(), static_cast<I>(first + line));
      const i64 last = std::min(first + line, k - 1);
      for (i64 row = 0; row < width; row += lanes) {
        const V entrant = key(load(D(), in.data + line * in.line, row));
        std::byte* key_at = keys + last * pitch + row * bytes_of<I>;
        std::byte* position_at = positions + last * pitch + row * bytes_of<I>;
        // The first k elements each open a place, which they keep if they outrank nothing.
        const bool opens = first + line < k;
        V old_key = opens ? hn::Set(D(), Keys::lowest) : load(D(), key_at);
        auto wins = hn::Gt(entrant, old_key);
        if (!opens && hn::AllFalse(D(), wins)) continue;
        V old_position = opens ? here : load(D(), position_at);
        // A place that the entrant outranks goes to it, or to the one above if it outranks that
        // too.
        for (i64 place = last; place > 0; --place, key_at -= pitch, position_at -= pitch) {
          const V key_above = load(D(), key_at - pitch);
          const V position_above = load(D(), position_at - pitch);
          const auto wins_above = hn::Gt(entrant, key_above);
          store(key_at, 0, hn::Max(old_key, hn::Min(entrant, key_above)));
          store(
              position_at, 0,
              hn::IfThenElse(wins_above, position_above, hn::IfThenElse(wins, here, old_position)));
          old_key = key_above;
          old_position = position_above;
          wins = wins_above;
        }
        store(key_at, 0, hn::Max(old_key, entrant));
        store(position_at, 0, hn::IfThenElse(wins, here, old_position));
      }
    }
  }

 private:
  using Keys = RankingKeys<I, floats, /*zeros_tie=*/true>;
  using D = Tag<I>;
  using V = hn::Vec<D>;
  static constexpr i64 lanes = lanes_of<D>;
};

}  // namespace

TopKKernels find_topk_kernels(DType type) {
  return with_key_type(type, []<typename I, bool floats>() {
    return TopKKernels{Selector<I, floats>::filter, Selector<I, floats>::insert};
  });
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treefold::cpu {

TopKKernels topk_kernels(const InstructionSet& isa, DType type) {
  return TREEFOLD_CHOOSE(isa, find_topk_kernels)(type);
}

}  // namespace treefold::cpu
#endif
