// Padding a sum with -0 changes no bit of its tree. So each segment is padded to whole *blocks* of
// eight vectors, and each block folded to one vector. Those vectors lie end to end, whichever
// segments they came from, and so are folded together with full lanes. That leaves each segment a
// sum for each of its blocks: a far shorter segment, to which the same is done.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/segments/sums.cpp"
#include "backend/cpu/segments/sums.hpp"

#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/nodes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace {

using segments::max_summed_elements;
using segments::max_summed_segments;

template <typename T>
class SegmentSums {
 public:
  template <DType source>
  static void sum(const std::byte* elements, std::span<const i64> offsets, std::byte* sums) {
    const i64 count = std::ssize(offsets) - 1;
    std::array<i64, max_summed_segments + 1> block_offsets;
    alignas(cache_line) std::array<T, most_blocks + block> block_sums;
    auto* const shorter = reinterpret_cast<std::byte*>(block_sums.data());
    sum_blocks<source>(elements, offsets.data(), count, block_offsets.data(), shorter);
    while (block_offsets[count] > count) {
      sum_blocks<own_type>(shorter, block_offsets.data(), count, block_offsets.data(), shorter);
    }
    std::memcpy(sums, shorter, count * sizeof(T));
  }

 private:
  using N = Nodes<Tree::Sum, T>;
  using D = Tag<T>;
  static constexpr DType own_type = sizeof(T) == 8 ? DType::Float64 : DType::Float32;
  static constexpr i64 lanes = N::lanes;
  static constexpr i64 block = 8 * lanes;
  static constexpr i64 most_blocks = max_summed_elements / block + max_summed_segments + lanes;
  static_assert(block <= segments::summing_overrun);

  /// Folds each `count` neighbours in the vectors `leaves(first)` to `leaves(first + count - 1)`.
  /// nodes-inl.hpp explains folding `by_blocks`.
  template <i64 count, bool by_blocks = false>
  static HWY_INLINE N subtrees(const auto& leaves, i64 first = 0) {
    if constexpr (count == 1) {
      return N::leaves(leaves(first));
    } else {
      constexpr bool uses_blocks = by_blocks || (N::has_blocks && count == lanes);
      const N left = subtrees<count / 2, uses_blocks>(leaves, first);
      const N right = subtrees<count / 2, uses_blocks>(leaves, first + count / 2);
      if constexpr (uses_blocks) {
        constexpr Pairs pairs = count <= N::block_lanes ? Pairs::WithinBlocks : Pairs::Blocks;
        return N::template pair_up<pairs>(left, right, 0);
      } else {
        return N::pair_up(left, right, 0);
      }
    }
  }

  /// The processor's own prefetcher falls behind while the sums are finished.
  template <i64 bytes>
  static HWY_INLINE void fetch_ahead(const std::byte* data) {
    for (i64 at = 0; at < bytes; at += cache_line) fetch_near(data, 32 * cache_line + at);
  }

  /// Writes the sum of each block, and the offsets of each segment's. It may work in place.
  template <DType source>
  static HWY_NOINLINE void sum_blocks(const std::byte* elements, const i64* offsets, i64 count,
                                      i64* block_offsets, std::byte* block_sums) {
    constexpr i64 size = size_of(source);
    const D d;
    const auto nothing = hn::Set(d, static_cast<T>(-0.0));
    std::array<hn::Vec<D>, most_blocks> vectors;
    i64 blocks = 0;
    for (i64 segment = 0, end = offsets[0]; segment < count; ++segment) {
      const std::byte* data = elements + end * size;
      i64 left = offsets[segment + 1] - end;
      end += left;
      block_offsets[segment] = blocks;
      const auto whole = [&](i64 i)
                             HWY_ATTR { return load_widened<source>(d, data + i * lanes * size); };
      for (; left > block; left -= block, data += block * size) {
        fetch_ahead<block * size>(data);
        vectors[blocks++] = subtrees<8>(whole).fields[0];
      }
      left > lanes ? fetch_ahead<block * size>(data) : fetch_ahead<lanes * size>(data);
      fetch_ahead<1>(reinterpret_cast<const std::byte*>(offsets + segment));
      const auto limit = hn::Set(d, static_cast<T>(left));
      const auto padded = [&](i64 i) HWY_ATTR {
        return hn::IfThenElse(hn::Lt(hn::Iota(d, i * lanes), limit), whole(i), nothing);
      };
      // A block that has only one vector needs no folding to become one.
      vectors[blocks++] = left <= lanes ? padded(0) : subtrees<8>(padded).fields[0];
    }
    block_offsets[count] = blocks;
    std::fill_n(&vectors[blocks], lanes, nothing);
    for (i64 first = 0; first < blocks; first += lanes) {
      store(block_sums, first,
            subtrees<lanes>([&](i64 i) HWY_ATTR { return vectors[i]; }, first).fields[0]);
    }
  }
};

}  // namespace

segments::SumKernel find_segment_sums(DType type) {
  switch (type) {
    case DType::Float64: return SegmentSums<f64>::sum<DType::Float64>;
    case DType::Float32: return SegmentSums<f32>::sum<DType::Float32>;
    case DType::Float16: return SegmentSums<f32>::sum<DType::Float16>;
    case DType::BFloat16: return SegmentSums<f32>::sum<DType::BFloat16>;
    default: return nullptr;
  }
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treefold::cpu {

segments::SumKernel segments::sum_kernel(const InstructionSet& isa, DType type) {
  return TREEFOLD_CHOOSE(isa, find_segment_sums)(type);
}

}  // namespace treefold::cpu
#endif
