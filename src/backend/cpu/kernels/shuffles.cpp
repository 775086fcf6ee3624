// Copies that permute small windows of the source. They need masked loads and stores.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/shuffles.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/target-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3
namespace {

/// Highway has no permute of two vectors.
template <typename V>
HWY_INLINE V permuted(V low, V high, V indices) {
  constexpr i64 size = bytes_of<hn::TFromV<V>>;
  if constexpr (size == 2) return {_mm512_permutex2var_epi16(low.raw, indices.raw, high.raw)};
  if constexpr (size == 4) return {_mm512_permutex2var_epi32(low.raw, indices.raw, high.raw)};
  if constexpr (size == 8) return {_mm512_permutex2var_epi64(low.raw, indices.raw, high.raw)};
}

template <typename T>
void run_shuffle(std::byte* to, const std::byte* from, const Shuffle& shuffle, CopyAxis a,
                 CopyAxis b, Prefetcher& prefetcher) {
  using D = Tag<T>;
  const auto mask = [](u64 bits) HWY_ATTR {
    return hn::LoadMaskBits(D(), reinterpret_cast<const u8*>(&bits));
  };
  const auto low_lanes = mask(shuffle.lanes);
  const auto high_lanes = mask(shuffle.lanes >> lanes_of<D>);
  const std::span moves = std::span(shuffle.moves).first(shuffle.count);
  const i64 elements = shuffle.elements;
  for (i64 j = 0; j < b.count; ++j, to += b.to, from += b.from) {
    for (i64 i = 0; i < a.count; ++i) {
      prefetcher.pace(elements);
      const auto* window = reinterpret_cast<const T*>(from + i * a.from);
      const auto low = hn::MaskedLoad(low_lanes, D(), window);
      const auto high = hn::MaskedLoad(high_lanes, D(), window + lanes_of<D>);
      for (const Shuffle::Move& move : moves) {
        const auto indices = load(D(), reinterpret_cast<const std::byte*>(move.indices.data()));
        hn::BlendedStore(permuted(low, high, indices), mask(move.lanes), D(),
                         reinterpret_cast<T*>(to + i * a.to + move.to));
      }
    }
  }
}

}  // namespace

ShuffleKernel find_shuffle(int size) {
  switch (size) {
    case 2: return run_shuffle<u16>;
    case 4: return run_shuffle<u32>;
    case 8: return run_shuffle<u64>;
    default: return nullptr;
  }
}
#else
ShuffleKernel find_shuffle(int /*size*/) { return nullptr; }
#endif

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
