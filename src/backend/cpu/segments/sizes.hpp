#pragma once

#include <cstdint>

namespace treefold::cpu::segments {

/// Calls `visit` with a zero of the unsigned type of `size` bytes.
void with_bits_of_size(std::int64_t size, const auto& visit) {
  switch (size) {
    case 1: return visit(std::uint8_t{});
    case 2: return visit(std::uint16_t{});
    case 4: return visit(std::uint32_t{});
    default: return visit(std::uint64_t{});
  }
}

}  // namespace treefold::cpu::segments
