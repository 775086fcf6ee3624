#include "backend/cpu/matmul/conversion.hpp"

#include <algorithm>
#include <array>

#include "numerics/types.hpp"

namespace treefold::cpu {

Conversion::Conversion(DType from, DType to, bool swaps_bytes, const InstructionSet& isa)
    : from_size_(size_of(from)), to_size_(size_of(to)) {
  if (swaps_bytes) casts_.push_back(isa.swap_bytes(size_of(from)));
  if (from == to) return;
  const bool rounds_twice = from == DType::Float64 && size_of(to) < 4;
  for (const DType next : {numerics::working_type(from), numerics::working_type(to), to}) {
    if (next == from) continue;
    const bool keeps_odd = rounds_twice && next != to;
    casts_.push_back(isa.convert(keeps_odd ? graph::Op::RoundToOdd : graph::Op::Cast, from, next));
    from = next;
  }
}

void Conversion::run(std::byte* to, std::byte* from, std::int64_t count) const {
  constexpr std::int64_t piece = 16 * packet;
  alignas(cache_line) std::array<std::array<std::byte, piece * sizeof(double)>, 2> between;
  Prefetcher idle;
  for (std::int64_t first = 0; first < count; first += piece) {
    TileView in{from + first * from_size_, 0, false};
    for (std::size_t i = 0; i < casts_.size(); ++i) {
      const TileView out{i + 1 == casts_.size() ? to + first * to_size_ : between[i % 2].data(), 0,
                         false};
      casts_[i](out, in, in, in, {1, std::min(piece, count - first)}, idle);
      in = out;
    }
  }
}

}  // namespace treefold::cpu
