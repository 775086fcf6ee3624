// What the kernel files share. Highway includes it once for each instruction set.
#if defined(TREEFOLD_TARGET_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TREEFOLD_TARGET_INL
#undef TREEFOLD_TARGET_INL
#else
#define TREEFOLD_TARGET_INL
#endif

#include <hwy/highway.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <tuple>
#include <type_traits>

#include "backend/cpu/kernels/kernels.hpp"
#include "backend/cpu/kernels/targets.hpp"
#include "numerics/scalar.hpp"

// Lets a loop be vectorised although its output may be one of its inputs.
#ifdef __clang__
#define TREEFOLD_LANES_ARE_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define TREEFOLD_LANES_ARE_INDEPENDENT _Pragma("GCC ivdep")
#endif

// A short loop that is unrolled first is not vectorised afterwards.
#define TREEFOLD_KEEP_LOOP _Pragma("GCC unroll 1")
#define TREEFOLD_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using namespace numerics;

// The members of `InstructionSet`.
MapKernel find_map(graph::Op op, DType type);
MapKernel find_convert(graph::Op op, DType from, DType to);
MapKernel find_swap_bytes(int size);
void run_chain(std::span<const Link> links, const TileView* views, Extent extent,
               Prefetcher& prefetcher);
CopyKernel find_copy(int size);
void stream_lines(std::byte* to, const TileView& from, Extent extent, int size,
                  Prefetcher& prefetcher);
ShuffleKernel find_shuffle(int size);
void write_sequence(std::byte* to, i64 count, i64 first, i64 step);
FoldKernel find_fold(Combiner combiner, DType type, bool along);
FoldKernel find_tree(Tree tree, DType source, DType type, bool along);
FoldKernel find_integer_sum(DType source, bool along);
FoldKernel find_extremum(DType source, bool with_index, bool along);
FoldKernel find_bounds(DType source);
FoldKernel find_count(int size, bool along);
FoldKernel find_search(int size, bool all, bool along);

[[noreturn]] inline void no_such_kernel() {
  throw std::logic_error("the graph has an op on a type that it cannot take");
}

/// The widest vector of `T` that fits in a packet.
template <typename T>
using Tag = hn::CappedTag<T, packet>;
template <typename D>
inline constexpr i64 lanes_of = static_cast<i64>(hn::MaxLanes(D()));
template <typename T>
inline constexpr i64 bytes_of = sizeof(T);

/// Element `index` of an array with any alignment.
template <typename T>
HWY_INLINE T get(const std::byte* data, i64 index = 0) {
  if constexpr (std::is_same_v<T, bool>) {
    return get<u8>(data, index) != 0;
  } else {
    T value;
    std::memcpy(&value, data + index * bytes_of<T>, sizeof value);
    return value;
  }
}

template <typename T>
HWY_INLINE void put(std::byte* data, i64 index, T value) {
  if constexpr (std::is_same_v<T, bool>) {
    put<u8>(data, index, value ? 1 : 0);
  } else {
    std::memcpy(data + index * bytes_of<T>, &value, sizeof value);
  }
}

template <typename D>
HWY_INLINE hn::Vec<D> load(D d, const std::byte* data, i64 index = 0) {
  using T = hn::TFromD<D>;
  return hn::LoadU(d, reinterpret_cast<const T*>(data + index * bytes_of<T>));
}

/// Loads a whole vector, in the order of the source code among other such loads. AMD's prefetcher
/// loses track of a stream whose lines the compiler has shuffled, which halves its bandwidth.
template <typename D>
HWY_INLINE hn::Vec<D> load_in_order(D /*d*/, const std::byte* data) {
  hn::Vec<D> vector;
  static_assert(sizeof vector.raw == lanes_of<D> * sizeof(hn::TFromD<D>));
  struct [[gnu::packed, gnu::may_alias]] Unaligned {
    decltype(vector.raw) raw;
  };
  vector.raw = reinterpret_cast<const volatile Unaligned*>(data)->raw;
  return vector;
}

/// Brings in what a loop will reach a few steps after `data`. The `Prefetcher` works a tile ahead,
/// which leaves its lines in the second-level cache, and unaligned accesses to that are slow.
HWY_INLINE void fetch_near(const std::byte* data, i64 bytes = 3 * cache_line) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside any object.
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(data) + bytes));
}

/// For a loop through a stream, before each cache line that it loads: prefetches the one that is
/// `lead` bytes later. The compiler must leave that between the loads, since on AMD's Zen 5 the
/// same prefetches in bursts of 8 or 16 are slower than none.
HWY_INLINE void fetch_ahead(const std::byte* data, i64 lead) {
  fetch_near(data, lead);
  asm volatile("");
}

/// `load` with `fetch_ahead`, for vectors that follow one another from index 0.
template <typename D>
HWY_INLINE hn::Vec<D> load_ahead(D d, const std::byte* data, i64 index, i64 lead) {
  constexpr i64 size = bytes_of<hn::TFromD<D>>;
  if (lanes_of<D> * size >= cache_line || index * size % cache_line == 0) {
    fetch_ahead(data + index * size, lead);
  }
  return load(d, data, index);
}

template <typename V>
HWY_INLINE void store(std::byte* data, i64 index, V vector) {
  using T = hn::TFromV<V>;
  hn::StoreU(vector, hn::DFromV<V>(), reinterpret_cast<T*>(data + index * bytes_of<T>));
}

HWY_INLINE hn::Vec<Tag<f32>> canonical(hn::Vec<Tag<f32>> x) {
  return hn::IfThenElse(hn::Eq(x, x), x, hn::Set(Tag<f32>(), tf_from_bits_f32(0x7fc00000)));
}

/// The vector form of `tf_cast_f32_f16`, for a canonical `x`.
HWY_INLINE auto to_halves(hn::Vec<Tag<f32>> x) {
  const hn::Rebind<u16, Tag<f32>> d;
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(d, tf_cast_f32_f16(hn::GetLane(x)));
#else
  return hn::BitCast(d, hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag<f32>>(), x));
#endif
}

/// The vector form of `tf_cast_f16_f32`.
HWY_INLINE hn::Vec<Tag<f32>> from_halves(hn::Vec<hn::Rebind<u16, Tag<f32>>> bits) {
#if HWY_TARGET == HWY_SCALAR  // Highway's emulation mistakes infinities and NaNs.
  return hn::Set(Tag<f32>(), tf_cast_f16_f32(hn::GetLane(bits)));
#else
  return hn::PromoteTo(Tag<f32>(), hn::BitCast(hn::Rebind<hwy::float16_t, Tag<f32>>(), bits));
#endif
}

/// Loads floats of type `source` into a vector of float32 or float64.
template <DType source, typename D>
HWY_INLINE hn::Vec<D> load_widened(D d, const std::byte* data) {
  [[maybe_unused]] const hn::Rebind<u16, D> d16;
  if constexpr (size_of(source) == sizeof(hn::TFromD<D>)) {
    return load(d, data);
  } else if constexpr (source == DType::Float32) {
    return hn::PromoteTo(d, load(hn::Rebind<f32, D>(), data));
  } else if constexpr (source == DType::BFloat16) {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::Rebind<u32, D>(), load(d16, data))));
  } else if constexpr (source == DType::Float16) {
    return from_halves(load(d16, data));
  } else {
    // Float8 goes by way of float16: the portable casts multiply subnormals, which is slow.
    const auto bits = hn::PromoteTo(d16, load(hn::Rebind<u8, D>(), data));
    if constexpr (source == DType::Float8E5M2) return from_halves(hn::ShiftLeft<8>(bits));
    const auto magnitude = hn::And(bits, hn::Set(d16, 0x7f));
    const auto half =
        hn::Or(hn::ShiftLeft<8>(hn::Xor(bits, magnitude)), hn::ShiftLeft<7>(magnitude));
    const auto nan = hn::VecFromMask(d16, hn::Eq(magnitude, hn::Set(d16, 0x7f)));
    return hn::Mul(from_halves(hn::Or(half, nan)), hn::Set(d, 256));
  }
}

/// Calls `visit` with a zero of the unsigned type of `size` bytes.
template <typename Visit>
auto with_size(int size, Visit visit) {
  switch (size) {
    case 1: return visit(u8{});
    case 2: return visit(u16{});
    case 4: return visit(u32{});
    default: return visit(u64{});
  }
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
