// Element-wise kernels: plain loops over the portable numerics, which the compiler vectorises.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/maps.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/target-inl.hpp"
#include "numerics/map_functions.hpp"
#include "numerics/portable_types.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace {

using graph::Op;

template <typename T>
HWY_INLINE i64 packet_step(const TileView& view) {
  return view.repeats ? 0 : packet * bytes_of<T>;
}

/// A slow kernel prefetches as it goes; between the others, the caller does.
template <auto function, bool slow, typename Result, typename A, typename... More>
HWY_INLINE void map_tile(Result (*)(A, More...), TileView out, TileView a, TileView b, TileView c,
                         Extent extent, Prefetcher& prefetcher) {
  // Only `Select` has a third argument, of the second's type.
  using Second = std::tuple_element_t<0, std::tuple<More..., A>>;
  for (i64 line = 0; line < extent.lines; ++line) {
    std::byte* to = out.data + line * out.line;
    const std::byte* x = a.data + line * a.line;
    const std::byte* y = b.data + line * b.line;
    const std::byte* z = c.data + line * c.line;
    for (i64 done = 0; done < extent.width; done += packet) {
      if constexpr (slow) prefetcher.pace(packet);
      TREEFOLD_LANES_ARE_INDEPENDENT
      for (i64 i = 0; i < packet; ++i) {
        if constexpr (sizeof...(More) == 0) {
          put(to, i, function(get<A>(x, i)));
        } else if constexpr (sizeof...(More) == 1) {
          put(to, i, function(get<A>(x, i), get<Second>(y, i)));
        } else {
          put(to, i, function(get<A>(x, i), get<Second>(y, i), get<Second>(z, i)));
        }
      }
      to += packet * bytes_of<Result>;
      x += packet_step<A>(a);
      y += packet_step<Second>(b);
      z += packet_step<Second>(c);
    }
  }
}

template <auto function, bool slow = false>
HWY_FLATTEN void map(const TileView& out, const TileView& a, const TileView& b, const TileView& c,
                     const Extent& extent, Prefetcher& prefetcher) {
  map_tile<function, slow>(function, out, a, b, c, extent, prefetcher);
}

template <typename T>
T same(T x) {
  return x;
}

template <typename T>
T choose(bool condition, T a, T b) {
  return b ^ ((a ^ b) & (T{0} - condition));
}

template <typename T>
T swapped(T x) {
  if constexpr (sizeof(T) == 2) return __builtin_bswap16(x);
  if constexpr (sizeof(T) == 4) return __builtin_bswap32(x);
  if constexpr (sizeof(T) == 8) return __builtin_bswap64(x);
  return x;
}

/// Compilers do not find the float16 instructions from the portable casts.
/// From float32 to float16, or from a narrower `source` to float32.
template <DType source>
void convert_halves(const TileView& out, const TileView& a, const TileView& /*b*/,
                    const TileView& /*c*/, const Extent& extent, Prefetcher& /*prefetcher*/) {
  const Tag<f32> d;
  const i64 wrap = a.repeats ? packet - 1 : -1;
  const i64 width = round_up(extent.width, packet);
  for (i64 line = 0; line < extent.lines; ++line) {
    std::byte* to = out.data + line * out.line;
    const std::byte* from = a.data + line * a.line;
    for (i64 i = 0; i < width; i += lanes_of<Tag<f32>>) {
      if constexpr (source != DType::Float32) {
        store(to, i, load_widened<source>(d, from + (i & wrap) * size_of(source)));
      } else {
        store(to, i, to_halves(canonical(load(d, from, i & wrap))));
      }
    }
  }
}

/// Copies elements of 8 bytes, past the caches if `out` asks for that.
template <bool floats>
void copy_words(const TileView& out, const TileView& a, const TileView& /*b*/,
                const TileView& /*c*/, const Extent& extent, Prefetcher& prefetcher) {
  const Tag<f64> d;
  const Tag<u64> du;
  const auto nan = hn::Set(d, tf_canonical_f64(std::numeric_limits<f64>::quiet_NaN()));
  const bool streams = out.streams && HWY_TARGET != HWY_SCALAR;
  for (i64 line = 0; line < extent.lines; ++line) {
    std::byte* to = out.data + line * out.line;
    const std::byte* from = a.data + line * a.line;
    const i64 step = packet_step<u64>(a);
    for (i64 left = extent.width; left > 0; left -= packet, to += packet * 8, from += step) {
      prefetcher.pace(packet);
      for (i64 i = 0; i < packet; i += lanes_of<Tag<f64>>) {
        const auto x = load(d, from, i);
        const auto bits = hn::BitCast(du, floats ? hn::IfThenElse(hn::Eq(x, x), x, nan) : x);
        streams ? hn::Stream(bits, du, reinterpret_cast<u64*>(to) + i) : store(to, i, bits);
      }
    }
  }
}

MapKernel find_copy_of(DType type) {
  switch (type) {
    case DType::Float64: return copy_words<true>;
    case DType::Int64:
    case DType::UInt64: return copy_words<false>;
    case DType::Float32: return map<tf_canonical_f32>;
    case DType::Float16: return map<tf_canonical_f16>;
    case DType::BFloat16: return map<tf_canonical_bf16>;
    case DType::Bool: return map<same<bool>>;
    default:
      return size_of(type) == 4   ? map<same<u32>>
             : size_of(type) == 2 ? map<same<u16>>
                                  : map<same<u8>>;
  }
}

struct Entry {
  Op op;
  DType from;
  DType to;
  MapKernel kernel;
};

// The element type of each name in the portable numerics.
namespace types {
#define TF_TYPE(id, name) constexpr DType name = DType::id;
TREEFOLD_FOR_EACH_TYPE(TF_TYPE)
}  // namespace types

// clang-format off
#define TF_MAP(op, name, T, ...) {Op::op, types::T, types::T, map<tf_##name##_##T __VA_OPT__(,) __VA_ARGS__>}
#define TF_CAST(From, To) {Op::Cast, types::From, types::To, map<tf_cast_##From##_##To>}
#define TF_CASTS(A, B) TF_CAST(A, B), TF_CAST(B, A)
#define TF_ORDERED(T) \
  TF_MAP(Min, min, T), TF_MAP(Max, max, T), TF_MAP(Equal, equal, T), TF_MAP(Less, less, T), \
  TF_MAP(LessEqual, less_equal, T)
#define TF_NUMBER(T) \
  TF_ORDERED(T), TF_MAP(Neg, neg, T), TF_MAP(Abs, abs, T), TF_MAP(Add, add, T), \
  TF_MAP(Sub, sub, T), TF_MAP(Mul, mul, T), TF_MAP(Div, div, T, true), TF_CASTS(T, pred)
#define TF_FLOAT(T) \
  TF_NUMBER(T), TF_MAP(Sqrt, sqrt, T, true), TF_MAP(Exp, exp, T, true), TF_MAP(Log, log, T, true), \
  TF_MAP(ExpNonPositive, exp_non_positive, T, true), TF_MAP(Tanh, tanh, T, true), \
  TF_MAP(Sin, sin, T, true), TF_MAP(Cos, cos, T, true), TF_MAP(Erf, erf, T, true), \
  TF_CASTS(T, i32), TF_CASTS(T, u32), TF_CASTS(T, i64), TF_CASTS(T, u64)

constexpr Entry entries[] = {  // NOLINT(modernize-avoid-c-arrays): the compiler counts them.
    TF_FLOAT(f32), TF_FLOAT(f64),
    TF_NUMBER(i32), TF_NUMBER(u32), TF_NUMBER(i64), TF_NUMBER(u64),
    TF_ORDERED(pred), TF_MAP(Not, not, pred),
    TF_MAP(Philox, philox, u64, true), TF_MAP(ShiftRight, shift_right, u64),
    TF_CASTS(f32, f64), TF_CASTS(f32, bf16),
    {Op::Cast, types::f16, types::f32, convert_halves<types::f16>},
    {Op::Cast, types::e4m3, types::f32, convert_halves<types::e4m3>},
    {Op::Cast, types::e5m2, types::f32, convert_halves<types::e5m2>},
    {Op::Cast, types::f32, types::f16, convert_halves<types::f32>},
    TF_CASTS(i32, i8), TF_CASTS(i32, u8), TF_CASTS(i32, i16), TF_CASTS(i32, u16),
    TF_CASTS(i32, u32), TF_CASTS(i32, i64), TF_CASTS(i32, u64),
    TF_CASTS(u32, i64), TF_CASTS(u32, u64), TF_CASTS(i64, u64),
    {Op::RoundToOdd, types::f64, types::f32, map<tf_round_to_odd_f64>},
    {Op::RoundToOdd, types::i64, types::f32, map<tf_round_to_odd_i64>},
    {Op::RoundToOdd, types::u64, types::f32, map<tf_round_to_odd_u64>},
};
// clang-format on

MapKernel find_entry(Op op, DType from, DType to) {
  for (const Entry& entry : entries) {
    if (entry.op == op && entry.from == from && entry.to == to) return entry.kernel;
  }
  no_such_kernel();
}

}  // namespace

MapKernel find_map(Op op, DType type) {
  if (op != Op::Select) return find_entry(op, type, type);
  return with_size(size_of(type), []<typename T>(T) -> MapKernel { return map<choose<T>>; });
}

MapKernel find_convert(Op op, DType from, DType to) {
  return from == to ? find_copy_of(to) : find_entry(op, from, to);
}

MapKernel find_swap_bytes(int size) {
  return with_size(size, []<typename T>(T) -> MapKernel { return map<swapped<T>>; });
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
