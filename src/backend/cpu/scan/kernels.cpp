#include "backend/cpu/scan/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/scan/kernels.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/scan/combiners-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace scans {
namespace {

template <typename C>
HWY_INLINE typename C::State join(typename C::State total, typename C::State s) {
  return C::join_free(total, C::join_ordered(total, s));
}

/// Where a group lies in a tile. The tile may end within it.
struct Place {
  i64 line;
  i64 column;
  std::byte* stack;  ///< Its part of level 0.
  u64 index;         ///< Among the groups of its rows.
};

/// Along lines, a group is neighbouring vectors of one row, and a total fills all the lanes of its
/// state. Across lines, a group has one vector from each of some lines, and each lane is a row.
template <typename C, bool along, i64 vectors>
class Group {
 public:
  using D = typename C::D;
  using V = typename C::V;
  using State = typename C::State;
  using Bits = hn::TFromD<D>;
  static constexpr i64 size = sizeof(Bits);
  static constexpr i64 lanes = lanes_of<D>;

  /// Loads a group, and scans it as if no other came before it.
  HWY_INLINE Group(const ScanArgs& args, Place place) : args_(args), place_(place) {
    TREEFOLD_UNROLL
    for (i64 k = 0; k < vectors; ++k) {
      states[k] = has(k) ? scan_lanes(C::enter(load(D(), address(args.in, k)), args.ranking))
                         : C::identity();
    }
    TREEFOLD_UNROLL
    for (i64 span = 1; span < vectors; span *= 2) {
      TREEFOLD_UNROLL
      for (i64 k = 0; k < vectors; ++k) {
        if ((k & span) != 0) states[k] = join<C>(total_to((k & -span) - 1), states[k]);
      }
    }
  }

  /// The total of all that has been joined to the last position of vector `k`.
  HWY_INLINE State total_to(i64 k) const {
    State total = states[k];
    if constexpr (along && lanes > 1) {
      TREEFOLD_UNROLL
      for (std::size_t i = 0; i < C::varying; ++i) {
        total[i] = hn::TableLookupLanes(total[i], hn::IndicesFromVec(D(), C::integer(lanes - 1)));
      }
    }
    return total;
  }

  /// The lanes of vector `k` that are no padding.
  HWY_INLINE hn::Mask<D> real_lanes(i64 k) const {
    return hn::Lt(hn::Iota(D(), along ? k * lanes : 0),
                  C::integer(args_.extent.width - place_.column));
  }

  HWY_INLINE void write_result(i64 k, V result) const {
    if (has(k)) store(address(args_.out, k), 0, result);
  }

  std::array<State, vectors> states;

 private:
  HWY_INLINE bool has(i64 k) const {
    return along ? k * lanes < args_.extent.width - place_.column
                 : k < args_.extent.lines - place_.line;
  }

  HWY_INLINE std::byte* address(const TileView& view, i64 k) const {
    return view.data + place_.line * view.line + place_.column * size +
           k * (along ? lanes * size : view.line);
  }

  /// In each run of 2 * `span` lanes, gives the right half the last lane of the left half, and
  /// gives the left half zeros. Blends are slower than this on several processors.
  template <i64 span>
  static HWY_INLINE V from_left_half(V x, V right_halves) {
    // Bytes move fastest, but only within 16 of them.
    constexpr bool by_bytes = 2 * span * size <= 16;
    static constexpr auto indices = [] {
      std::array<std::conditional_t<by_bytes, u8, Bits>, by_bytes ? lanes * size : lanes> all{};
      for (i64 i = 0; i < std::ssize(all); ++i) {
        const i64 lane = by_bytes ? i / size : i;
        const i64 source = (lane & -(2 * span)) + span - 1;
        all[i] = !by_bytes ? source : (lane & span) != 0 ? (source * size + i % size) % 16 : 0x80;
      }
      return all;
    }();
    const V table = load(D(), reinterpret_cast<const std::byte*>(indices.data()));
    if constexpr (by_bytes) {
      return hn::TableLookupBytesOr0(x, table);
    } else {
      return hn::And(hn::TableLookupLanes(x, hn::IndicesFromVec(D(), table)), right_halves);
    }
  }

  /// Scans the lanes of a vector whose runs of `span` are scanned already.
  template <i64 span = 1>
  static HWY_INLINE State scan_lanes(State s) {
    if constexpr (along && span < lanes) {
      const V right_halves = hn::VecFromMask(D(), hn::TestBit(hn::Iota(D(), 0), C::integer(span)));
      State total = C::identity();
      TREEFOLD_UNROLL
      for (std::size_t i = 0; i < C::varying; ++i) {
        total[i] =
            hn::Or(from_left_half<span>(s[i], right_halves), hn::AndNot(right_halves, total[i]));
      }
      return scan_lanes<2 * span>(join<C>(total, s));
    } else {
      return s;
    }
  }

  const ScanArgs& args_;
  Place place_;
};

template <typename C, bool along>
class Scanner {
 public:
  static ScanKernel kernel() {
    static_assert(positions <= longest_scan_group);
    return {scan, merge, positions, along ? state_bytes : state_bytes / lanes};
  }

 private:
  using D = typename C::D;
  using State = typename C::State;
  static constexpr i64 lanes = lanes_of<D>;
  static constexpr i64 vectors = std::min<i64>(8, C::most_positions / (along ? lanes : 1));
  static constexpr i64 positions = vectors * (along ? lanes : 1);
  static constexpr i64 fields = std::tuple_size_v<State>;
  static constexpr i64 state_bytes = fields * lanes * bytes_of<hn::TFromD<D>>;

  static HWY_INLINE State read(const std::byte* from) {
    State s;
    TREEFOLD_UNROLL
    for (i64 i = 0; i < fields; ++i) s[i] = load(D(), from, i * lanes);
    return s;
  }

  static HWY_INLINE void write(std::byte* to, State s) {
    TREEFOLD_UNROLL
    for (i64 i = 0; i < fields; ++i) store(to, i * lanes, s[i]);
  }

  /// It leaves the group's own carries as they are.
  static HWY_INLINE void push(const ScanArgs& args, Place place, State total) {
    std::byte* level = place.stack;
    for (u64 bits = place.index; bits % 2 != 0; bits /= 2, level += args.level_bytes) {
      total = join<C>(read(level), total);
    }
    write(level, C::settle(total));
  }

  /// Joins each carry to the first fields of `states`, as combiner `Own` does, and gives the free
  /// fields of them all.
  template <typename Own>
  static HWY_INLINE State take_carries(const ScanArgs& args, Place place,
                                       std::array<typename Own::State, vectors>& states) {
    State before = C::identity();
    for (u64 bits = place.index; bits != 0; bits &= bits - 1) {
      const State carry = read(place.stack + std::countr_zero(bits) * args.level_bytes);
      before = C::join_free(carry, before);
      typename Own::State own;
      TREEFOLD_UNROLL
      for (std::size_t i = 0; i < own.size(); ++i) own[i] = carry[i];
      TREEFOLD_UNROLL
      for (auto& state : states) state = Own::join_ordered(own, state);
    }
    return before;
  }

  /// Joins the carries to a group's own `states`, and writes its results.
  static HWY_INLINE void finish(const ScanArgs& args, Place place, const auto& group,
                                std::array<State, vectors> states) {
    const State before = take_carries<C>(args, place, states);
    TREEFOLD_UNROLL
    for (i64 k = 0; k < vectors; ++k) {
      group.write_result(k, C::leave(C::join_free(before, states[k]), args.ranking));
    }
  }

  static HWY_INLINE void scan_group(const ScanArgs& args, Place place) {
    Group<C, along, vectors> group(args, place);
    push(args, place, group.total_to(vectors - 1));
    if (args.out.data == nullptr) return;
    finish(args, place, group, group.states);
  }

  /// The same for a group of products that `FloatProduct` calls tame, several times as fast. For
  /// any other group it does nothing, and gives false.
  static HWY_INLINE bool scan_tame_group(const ScanArgs& args, Place place) {
    using Plain = typename C::PlainProduct;
    Group<Plain, along, vectors> group(args, place);
    auto is_unfit = hn::FirstN(D(), 0);
    TREEFOLD_UNROLL
    for (i64 k = 0; k < vectors; ++k) {
      is_unfit = hn::Or(is_unfit, hn::AndNot(C::is_tame(group.states[k][0]), group.real_lanes(k)));
    }
    if (!hn::AllFalse(D(), is_unfit)) return false;
    push(args, place, C::of_tame(group.total_to(vectors - 1)[0]));
    if (args.out.data == nullptr) return true;

    std::array<State, vectors> whole;  // For subnormal results, which need the plain products too.
    TREEFOLD_UNROLL
    for (i64 k = 0; k < vectors; ++k) whole[k] = C::of_tame(group.states[k][0]);
    State before = take_carries<Plain>(args, place, group.states);
    before[C::Fraction] = group.states[0][0];
    const auto scale = C::scale_of(before);
    TREEFOLD_UNROLL
    for (auto& [value] : group.states) {
      is_unfit = hn::Or(is_unfit, scale.makes_subnormal(value));
      value = scale.times(value);
    }
    if (HWY_UNLIKELY(!hn::AllFalse(D(), is_unfit))) {
      finish(args, place, group, whole);
      return true;
    }
    TREEFOLD_UNROLL
    for (i64 k = 0; k < vectors; ++k) group.write_result(k, group.states[k][0]);
    return true;
  }

  static HWY_NOINLINE void scan_wild_group(const ScanArgs& args, Place place) {
    scan_group(args, place);
  }

  static void scan(const ScanArgs& given, Prefetcher& prefetcher) {
    const ScanArgs args = given;  // No store can change a copy.
    for (i64 line = 0; line < args.extent.lines; line += along ? 1 : positions) {
      for (i64 column = 0; column < args.extent.width; column += along ? positions : lanes) {
        const Place place{line, column, args.stack + (along ? line : column / lanes) * state_bytes,
                          static_cast<u64>(args.position + (along ? column : line)) / positions};
        prefetcher.pace(vectors * lanes);
        if constexpr (requires { typename C::PlainProduct; }) {
          if (!scan_tame_group(args, place)) scan_wild_group(given, place);
        } else {
          scan_group(args, place);
        }
      }
    }
  }

  static void merge(const std::byte* left, std::byte* right, i64 bytes) {
    for (i64 i = 0; i < bytes; i += state_bytes) {
      write(right + i, C::settle(join<C>(read(left + i), read(right + i))));
    }
  }
};

template <typename C>
ScanKernel kernel_of(bool along) {
  return along ? Scanner<C, true>::kernel() : Scanner<C, false>::kernel();
}

template <template <typename> typename C>
ScanKernel kernel_of(DType type, bool along) {
  return size_of(type) == 8 ? kernel_of<C<f64>>(along) : kernel_of<C<f32>>(along);
}

}  // namespace
}  // namespace scans

ScanKernel find_scan(Combiner combiner, DType type, bool along) {
  using scans::kernel_of;
  switch (combiner) {
    case Combiner::Add:
      return is_float(type) ? kernel_of<scans::FloatSum>(type, along)
                            : kernel_of<scans::IntegerSum>(along);
    case Combiner::Mul:
      return is_float(type) ? kernel_of<scans::FloatProduct>(type, along)
                            : kernel_of<scans::IntegerProduct>(along);
    case Combiner::Min:
    case Combiner::Max: return kernel_of<scans::Extremum>(type, along);
    default: no_such_kernel();
  }
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treefold::cpu {

ScanKernel scan_kernel_for(const InstructionSet& isa, numerics::Combiner combiner, DType type,
                           bool along) {
  return TREEFOLD_CHOOSE(isa, find_scan)(combiner, type, along);
}

}  // namespace treefold::cpu
#endif
