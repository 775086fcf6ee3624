// Integer sums, counts and searches, and the folds whose leaves are whole states: masked ones, and
// merges.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/states.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/tested-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace {

// ---- Combiners over arrays of fields ----

template <typename T, auto function>
struct Single {
  using State = T;
  static HWY_INLINE State read(const States& from, i64 i) { return get<T>(from[0], i); }
  static HWY_INLINE void write(const States& to, i64 i, State state) { put(to[0], i, state); }
  static HWY_INLINE State combine(State a, State b) { return function(a, b); }
};

template <typename T, auto displaces>
struct Indexed {
  struct State {
    T value;
    i64 index;
  };
  static HWY_INLINE State read(const States& from, i64 i) {
    return {get<T>(from[0], i), get<i64>(from[1], i)};
  }
  static HWY_INLINE void write(const States& to, i64 i, State state) {
    put(to[0], i, state.value);
    put(to[1], i, state.index);
  }
  static HWY_INLINE State combine(State a, State b) {
    const bool later = (b.index >= 0) & ((a.index < 0) | displaces(b.value, a.value));
    return {later ? b.value : a.value, later ? b.index : a.index};
  }
};

template <typename T, auto share_of, auto mean_of, auto squares_of>
struct Moments {
  struct State {
    T mean;
    T squares;
    i64 count;
  };
  static HWY_INLINE State read(const States& from, i64 i) {
    // Padding lanes hold any bits. The mask keeps the sum of their counts from overflowing.
    constexpr i64 count_mask = (i64{1} << 62) - 1;
    return {get<T>(from[0], i), get<T>(from[1], i), get<i64>(from[2], i) & count_mask};
  }
  static HWY_INLINE void write(const States& to, i64 i, State state) {
    put(to[0], i, state.mean);
    put(to[1], i, state.squares);
    put(to[2], i, state.count);
  }
  static HWY_INLINE State combine(State a, State b) {
    const T share = share_of(a.count, b.count);
    const T mean = mean_of(a.mean, b.mean, share);
    const T squares =
        squares_of(a.mean, b.mean, a.squares, b.squares, static_cast<T>(a.count), share);
    const T later_mean = a.count == 0 ? b.mean : mean;
    const T later_squares = a.count == 0 ? b.squares : squares;
    return {b.count == 0 ? a.mean : later_mean, b.count == 0 ? a.squares : later_squares,
            a.count + b.count};
  }
};

template <typename T, auto scalings_of, auto value_of>
struct ScaledProduct {
  struct State {
    T value;
    T scalings;
  };
  static HWY_INLINE State read(const States& from, i64 i) {
    return {get<T>(from[0], i), get<T>(from[1], i)};
  }
  static HWY_INLINE void write(const States& to, i64 i, State state) {
    put(to[0], i, state.value);
    put(to[1], i, state.scalings);
  }
  static HWY_INLINE State combine(State a, State b) {
    const T more = scalings_of(a.value, b.value);
    return {value_of(a.value, b.value, more), (a.scalings + b.scalings) + more};
  }
};

// ---- Trees of them, a level at a time ----

template <typename C>
class Levels {
 public:
  static FoldKernel kernel(bool along) {
    if (along) return {fold_along, merge, FoldRanges::FullSubtrees, max_width, 512};
    return {fold_across, merge, FoldRanges::FullSubtrees, 2};
  }

  static void merge(const States& left, const States& right, const SubtreePair& pair) {
    combine(left, left, right, pair.rows);
  }

 private:
  static constexpr i64 max_width = 1024;

  static HWY_INLINE States line_of(const FoldArgs& args, i64 line) {
    const auto& [a, b, c] = args.in;
    return {a.data + line * a.line, b.data + line * b.line, c.data + line * c.line};
  }

  static HWY_NOINLINE HWY_FLATTEN void combine(States out, States a, States b, i64 rows) {
    const i64 padded = (rows + packet - 1) & -packet;
    TREEFOLD_LANES_ARE_INDEPENDENT
    for (i64 i = 0; i < padded; ++i) C::write(out, i, C::combine(C::read(a, i), C::read(b, i)));
  }

  static HWY_NOINLINE HWY_FLATTEN void halve(States out, States in, i64 pairs) {
    TREEFOLD_LANES_ARE_INDEPENDENT
    for (i64 i = 0; i < pairs; ++i) {
      C::write(out, i, C::combine(C::read(in, 2 * i), C::read(in, 2 * i + 1)));
    }
  }

  static void fold_along(const States& out, const FoldArgs& args, Prefetcher& prefetcher) {
    // Levels alternate between two buffers, each with room for a field of half a line.
    alignas(cache_line) std::array<std::array<std::array<std::byte, max_width * 4>, 3>, 2> buffers;
    for (i64 line = 0; line < args.extent.lines; ++line) {
      States level = line_of(args, line);
      for (i64 pairs = args.extent.width / 2, turn = 0; pairs > 0; pairs /= 2, turn ^= 1) {
        prefetcher.pace(pairs);
        auto& [a, b, c] = buffers[turn];
        halve({a.data(), b.data(), c.data()}, level, pairs);
        level = {a.data(), b.data(), c.data()};
      }
      C::write(out, line, C::read(level, 0));
    }
  }

  static void fold_across(const States& states, const FoldArgs& args, Prefetcher& /*prefetcher*/) {
    const auto [lines, width] = args.extent;
    const States out = states;
    const States in = line_of(args, 0);
    if (lines == 2) return combine(out, in, line_of(args, 1), width);
    TREEFOLD_LANES_ARE_INDEPENDENT
    for (i64 i = 0; i < width; ++i) C::write(out, i, C::read(in, i));
  }
};

// ---- Integer sums ----

template <typename T>
class IntegerSums {
 public:
  static FoldKernel kernel(bool along) {
    return {along ? sum_along : sum_across, Levels<Single<u64, tf_add_u64>>::merge, FoldRanges::Any,
            1 << 15, sizeof(T) < 4 ? 128 : 32};
  }

 private:
  /// A range is short enough that narrow elements cannot overflow 32 bits.
  using Partial = std::conditional_t<(sizeof(T) < 4), i32, u64>;
  static constexpr i64 per_line = cache_line / bytes_of<T>;

  /// The sum of `count` elements, which fill whole cache lines.
  static HWY_INLINE u64 sum_lines(const std::byte* data, i64 count, i64 lead) {
    if constexpr (sizeof(T) == 1) {
      // One instruction sums eight unsigned bytes, so signed ones are offset and bools made 0 or 1.
      const hn::ScalableTag<u8> d;
      constexpr u8 offset = std::is_signed_v<T> ? 0x80 : 0;
      auto sums = hn::SumsOf8(hn::Zero(d));
      for (i64 i = 0; i < count; i += lanes_of<decltype(d)>) {
        const auto bytes = hn::Xor(load_ahead(d, data, i, lead), hn::Set(d, offset));
        sums = hn::Add(
            sums, hn::SumsOf8(std::is_same_v<T, bool> ? hn::Min(bytes, hn::Set(d, 1)) : bytes));
      }
      return hn::GetLane(hn::SumOfLanes(hn::DFromV<decltype(sums)>(), sums)) - offset * count;
    } else {
      const hn::ScalableTag<std::conditional_t<std::is_same_v<T, i32>, i64, Partial>> d;
      const hn::Rebind<T, decltype(d)> own;
      auto sums = hn::Zero(d);
      for (const std::byte* end = data + count * bytes_of<T>; data < end; data += cache_line) {
        TREEFOLD_UNROLL
        for (i64 i = 0; i < per_line; i += lanes_of<decltype(d)>) {
          if constexpr (sizeof(T) == 8) {
            sums = hn::Add(sums, load_ahead(own, data, i, lead));
          } else {
            sums = hn::Add(sums, hn::PromoteTo(d, load_ahead(own, data, i, lead)));
          }
        }
      }
      return static_cast<u64>(hn::GetLane(hn::SumOfLanes(d, sums)));
    }
  }

  static HWY_INLINE u64 sum(const std::byte* data, i64 count, i64 lead) {
    const i64 done = HWY_TARGET == HWY_SCALAR ? 0 : count & -per_line;
    Partial rest = 0;
    for (i64 i = done; i < count; ++i) rest += static_cast<Partial>(get<T>(data, i));
    return sum_lines(data, done, lead) + static_cast<u64>(rest);
  }

  static void sum_along(const States& out, const FoldArgs& args, Prefetcher& prefetcher) {
    constexpr i64 step = 1024 / bytes_of<T>;
    const auto [lines, width] = args.extent;
    for (i64 line = 0; line < lines; ++line) {
      const std::byte* data = args.in[0].data + line * args.in[0].line;
      u64 total = 0;
      for (i64 start = 0; start < width; start += step) {
        const i64 count = std::min(step, width - start);
        prefetcher.pace(count);
        total += sum(data + start * bytes_of<T>, count, args.lead);
      }
      put(out[0], line, total);
    }
  }

  static void sum_across(const States& states, const FoldArgs& args, Prefetcher& prefetcher) {
    const auto [lines, width] = args.extent;
    const TileView in = args.in[0];
    std::byte* const out = states[0];
    for (i64 start = 0; start < width; start += packet) {
      std::array<Partial, packet> sums{};
      go_down(in.data + start * bytes_of<T>, in.line, 0, lines, std::min(packet, width - start),
              prefetcher, [&](const std::byte* at) HWY_ATTR {
                for (i64 i = 0; i < packet; ++i) sums[i] += static_cast<Partial>(get<T>(at, i));
              });
      for (i64 i = 0; i < packet; ++i) put(out, start + i, static_cast<u64>(sums[i]));
    }
  }
};

template <typename T, auto least, auto greatest>
FoldKernel find_indexed(Combiner combiner, bool along) {
  return combiner == Combiner::ArgMin ? Levels<Indexed<T, least>>::kernel(along)
                                      : Levels<Indexed<T, greatest>>::kernel(along);
}

}  // namespace

FoldKernel find_fold(Combiner combiner, DType type, bool along) {
  const bool wide = size_of(type) == 8;
  if (combiner == Combiner::Add && type != DType::Bool && !wide) {
    return Levels<Single<u32, tf_add_u32>>::kernel(along);
  }
  if (combiner == Combiner::ScaledMul) {
    using Of32 = ScaledProduct<f32, tf_scaled_mul_scalings_f32, tf_scaled_mul_f32>;
    using Of64 = ScaledProduct<f64, tf_scaled_mul_scalings_f64, tf_scaled_mul_f64>;
    return wide ? Levels<Of64>::kernel(along) : Levels<Of32>::kernel(along);
  }
  if (combiner == Combiner::Mul && is_float(type)) {
    return wide ? Levels<Single<f64, tf_mul_f64>>::kernel(along)
                : Levels<Single<f32, tf_mul_f32>>::kernel(along);
  }
  if (combiner == Combiner::Mul) {
    return wide ? Levels<Single<u64, tf_mul_u64>>::kernel(along)
                : Levels<Single<u32, tf_mul_u32>>::kernel(along);
  }
  if (combiner == Combiner::Moments) {
    using Of32 = Moments<f32, tf_moments_share_f32, tf_moments_mean_f32, tf_moments_squares_f32>;
    using Of64 = Moments<f64, tf_moments_share_f64, tf_moments_mean_f64, tf_moments_squares_f64>;
    return wide ? Levels<Of64>::kernel(along) : Levels<Of32>::kernel(along);
  }
  if (!is_arg(combiner)) no_such_kernel();
#define TF_INDEXED(T) \
  find_indexed<T, tf_argmin_displaces_##T, tf_argmax_displaces_##T>(combiner, along)
  switch (type) {
    case DType::Float64: return TF_INDEXED(f64);
    case DType::Float32: return TF_INDEXED(f32);
    case DType::Int32: return TF_INDEXED(i32);
    case DType::Int64: return TF_INDEXED(i64);
    case DType::UInt32: return TF_INDEXED(u32);
    case DType::UInt64: return TF_INDEXED(u64);
    default: no_such_kernel();
  }
}

FoldKernel find_count(int size, bool along) {
  return with_size(size, [&]<typename T>(T) -> FoldKernel {
    constexpr auto merge = Levels<Single<u64, tf_add_u64>>::merge;
    if (along) return {Tested<T>::count_along, merge, FoldRanges::Any, 1 << 20, 64};
    return {Tested<T>::count_across, merge, FoldRanges::Any, 128};
  });
}

FoldKernel find_search(int size, bool all, bool along) {
  const auto kernel = [&]<bool of_all>() {
    return with_size(size, [&]<typename T>(T) -> FoldKernel {
      return {.fold = along ? Tested<T>::template search_along<of_all>
                            : Tested<T>::template search_across<of_all>,
              .merge = of_all ? Levels<Single<bool, tf_min_pred>>::merge
                              : Levels<Single<bool, tf_max_pred>>::merge,
              .ranges = FoldRanges::Any,
              .max_length = 1 << 20,
              .overhead = 128 / bytes_of<T>,
              .is_settled = has_found_each<of_all>};
    });
  };
  return all ? kernel.operator()<true>() : kernel.operator()<false>();
}

FoldKernel find_integer_sum(DType source, bool along) {
  switch (source) {
    case DType::Bool: return IntegerSums<bool>::kernel(along);
    case DType::Int8: return IntegerSums<i8>::kernel(along);
    case DType::UInt8: return IntegerSums<u8>::kernel(along);
    case DType::Int16: return IntegerSums<i16>::kernel(along);
    case DType::UInt16: return IntegerSums<u16>::kernel(along);
    case DType::Int32: return IntegerSums<i32>::kernel(along);
    case DType::UInt32: return IntegerSums<u32>::kernel(along);
    default: return IntegerSums<u64>::kernel(along);
  }
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
