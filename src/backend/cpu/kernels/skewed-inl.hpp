// Trees across lines, where the subtrees of each column start at a different line.
// schedule/skewed_columns.hpp has the problem, and a picture.
//
// Each lane must be delayed by its own phase, which is done one bit at each level of the tree. Take
// three consecutive nodes of a level: `before`, `first` and `second`. A lane joins the last two if
// its phase lacks that level's bit, and the first two if it has it. So a level costs two blends,
// and must remember its latest node.
#if defined(TREEFOLD_SKEWED_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TREEFOLD_SKEWED_INL
#undef TREEFOLD_SKEWED_INL
#else
#define TREEFOLD_SKEWED_INL
#endif

#include "backend/cpu/kernels/leaves-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {

/// `L` is the `Leaves`.
template <typename L>
class Skewed {
 public:
  /// The last vector overlaps the one before it. Each has its own carries: the latest node of each
  /// level, and then the one that waits for its partner.
  static void fold(const States& states, const States& carried, const SkewedLines& lines,
                   Prefetcher& prefetcher) {
    const States out = states;
    const States carries = carried;
    const SkewedLines in = lines;
    for (i64 start = 0; start < in.width; start += lanes) {
      prefetcher.pace(SkewedLines::count * std::min(lanes, in.width - start));
      const i64 row = std::min(start, in.width - lanes);
      const auto carry_at = [&](int slot) { return start * 2 * in.levels + slot * lanes; };
      const Phases phases = load_phases(in.phases + row);
      std::array<N, unrolled_levels> last;
      for (int i = 0; i < unrolled_levels; ++i) last[i] = N::read(carries, carry_at(i));
      N nodes = skewed<unrolled_levels>(in.lines.data(), row, phases, last);
      for (int i = 0; i < unrolled_levels; ++i) last[i].write(carries, carry_at(i));

      int level = unrolled_levels;
      for (i64 index = in.index; level < in.levels && index % 2 == 1; ++level, index /= 2) {
        const N before = N::read(carries, carry_at(level));
        nodes.write(carries, carry_at(level));
        nodes = pair_skewed(before, N::read(carries, carry_at(in.levels + level)), nodes, phases,
                            level);
      }
      level == in.levels ? nodes.write(out, row)
                         : nodes.write(carries, carry_at(in.levels + level));
    }
  }

 private:
  using T = typename L::T;
  using N = typename L::N;
  static constexpr i64 lanes = N::lanes;
  static constexpr i64 size = L::size;
  using D = typename L::D;

  static constexpr int unrolled_levels = ceil_log2(SkewedLines::count);
  using Phases = hn::Vec<hn::RebindToSigned<D>>;

  /// Where the phase has the bit of this level, pairs start one node earlier.
  static HWY_INLINE N pair_skewed(N before, N first, N second, Phases phases, int level) {
    const auto bit = hn::Set(hn::RebindToSigned<D>(), 1 << level);
    const auto is_late = hn::RebindMask(D(), hn::TestBit(phases, bit));
    const N left = N::choose(is_late, before, first);
    const N right = N::choose(is_late, first, second);
    if (level == 0) return N::combine(N::leaves(left.fields[0]), N::leaves(right.fields[0]), 1);
    return N::combine(left, right, static_cast<T>(1 << level));
  }

  /// `last` has the latest node of each level.
  template <int level>
  static HWY_INLINE N skewed(const std::byte* const* lines, i64 row, Phases phases,
                             std::array<N, unrolled_levels>& last) {
    if constexpr (level == 0) {
      fetch_near(*lines + row * size, 2 * cache_line);
      return L::load_one({{*lines + row * size}, {}});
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
};

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
