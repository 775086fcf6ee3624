#include "backend/cpu/scan/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/scan/kernels.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/scan/combiners-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace scans {
namespace {

/// Along lines, a group is neighbouring vectors of one row, and a total fills all the lanes of its
/// state. Across lines, a group has one vector from each of some lines, and each lane is a row.
template <typename C, bool along>
class Scanner {
 public:
  static ScanKernel kernel() {
    static_assert(group <= longest_scan_group);
    return {scan, merge, group, along ? state_bytes : state_bytes / lanes};
  }

 private:
  using D = typename C::D;
  using V = typename C::V;
  using State = typename C::State;
  using Bits = hn::TFromD<D>;
  static constexpr i64 size = sizeof(Bits);
  static constexpr i64 lanes = lanes_of<D>;
  static constexpr i64 group = C::vectors * (along ? lanes : 1);
  static constexpr i64 fields = std::tuple_size_v<State>;
  static constexpr i64 state_bytes = fields * lanes * size;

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

  static HWY_INLINE State join(State total, State s) {
    return C::join_free(total, C::join_ordered(total, s));
  }

  /// Gives every lane of each run of 2 * `span` the run's lane `span` - 1, or with `is_last` gives
  /// all the vector's last lane.
  template <i64 span, bool is_last = false>
  static HWY_INLINE V spread(V x) {
    // Bytes move fastest within 128 bits.
    constexpr bool by_bytes = !is_last && 2 * span * size <= 16;
    using Index = std::conditional_t<by_bytes, u8, Bits>;
    constexpr i64 parts = by_bytes ? size : 1;
    static constexpr auto indices = [] {
      std::array<Index, lanes * parts> all{};
      for (i64 i = 0; i < lanes * parts; ++i) {
        const i64 lane = is_last ? lanes - 1 : (i / parts & -(2 * span)) + span - 1;
        all[i] = static_cast<Index>(by_bytes ? (lane * size + i % size) % 16 : lane);
      }
      return all;
    }();
    if constexpr (by_bytes) {
      return hn::TableLookupBytes(x, load(D(), reinterpret_cast<const std::byte*>(indices.data())));
    } else {
      return hn::TableLookupLanes(x, hn::IndicesFromVec(D(), hn::LoadU(D(), indices.data())));
    }
  }

  /// Scans the lanes of a vector whose runs of `span` are scanned already.
  template <i64 span = 1>
  static HWY_INLINE State scan_lanes(State s) {
    if constexpr (along && span < lanes) {
      static constexpr auto rights = [] {
        std::array<Bits, lanes> all{};
        for (i64 i = 0; i < lanes; ++i) all[i] = (i & span) != 0 ? -1 : 0;
        return all;
      }();
      const auto is_right = hn::MaskFromVec(hn::LoadU(D(), rights.data()));
      State total = C::identity();
      TREEFOLD_UNROLL
      for (std::size_t i = 0; i < C::varying; ++i) {
        total[i] = hn::IfThenElse(is_right, spread<span>(s[i]), total[i]);
      }
      return scan_lanes<2 * span>(join(total, s));
    } else {
      return s;
    }
  }

  /// The total of the positions that have been joined to the last one of a vector.
  static HWY_INLINE State total_of(State s) {
    if constexpr (along && lanes > 1) {
      TREEFOLD_UNROLL
      for (std::size_t i = 0; i < C::varying; ++i) s[i] = spread<lanes, true>(s[i]);
    }
    return s;
  }

  /// Scans group number `index` of a row, or of `lanes` rows. Only `count` of its vectors exist.
  static HWY_INLINE void scan_group(const ScanArgs& args, i64 line, i64 column, i64 count,
                                    std::byte* stack, u64 index) {
    const std::byte* in = args.in.data + line * args.in.line + column * size;
    std::array<State, C::vectors> s;
    TREEFOLD_UNROLL
    for (i64 k = 0; k < C::vectors; ++k) {
      const std::byte* from = in + k * (along ? lanes * size : args.in.line);
      s[k] = k < count ? scan_lanes(C::enter(load(D(), from), args.ranking)) : C::identity();
    }
    TREEFOLD_UNROLL
    for (i64 span = 1; span < C::vectors; span *= 2) {
      TREEFOLD_UNROLL
      for (i64 k = 0; k < C::vectors; ++k) {
        if ((k & span) != 0) s[k] = join(total_of(s[(k & -span) - 1]), s[k]);
      }
    }

    State total = total_of(s.back());
    const int level = std::countr_one(index);
    for (int i = 0; i < level; ++i) total = join(read(stack + i * args.level_bytes), total);
    write(stack + level * args.level_bytes, C::settle(total));
    if (args.out.data == nullptr) return;

    State before = C::identity();
    for (; index != 0; index &= index - 1) {
      const State carry = read(stack + std::countr_zero(index) * args.level_bytes);
      before = C::join_free(carry, before);
      TREEFOLD_UNROLL
      for (State& each : s) each = C::join_ordered(carry, each);
    }
    std::byte* out = args.out.data + line * args.out.line + column * size;
    TREEFOLD_UNROLL
    for (i64 k = 0; k < C::vectors; ++k) {
      std::byte* to = out + k * (along ? lanes * size : args.out.line);
      if (k < count) store(to, 0, C::leave(C::join_free(before, s[k]), args.ranking));
    }
  }

  static void scan(const ScanArgs& given, Prefetcher& prefetcher) {
    const ScanArgs args = given;  // No store can change a copy.
    const auto [lines, width] = args.extent;
    for (i64 line = 0; line < lines; line += along ? 1 : group) {
      for (i64 column = 0; column < width; column += along ? group : lanes) {
        const i64 count = along ? (width - column + lanes - 1) / lanes : lines - line;
        std::byte* stack = args.stack + (along ? line : column / lanes) * state_bytes;
        prefetcher.pace(C::vectors * lanes);
        scan_group(args, line, column, count, stack,
                   static_cast<u64>(args.position + (along ? column : line)) / group);
      }
    }
  }

  static void merge(const std::byte* left, std::byte* right, i64 bytes) {
    for (i64 i = 0; i < bytes; i += state_bytes) {
      write(right + i, C::settle(join(read(left + i), read(right + i))));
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
