#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/fail.hpp"

namespace treefold::io {

/// The unsigned integer of `size` bytes at `offset`. Throws if it lies past the end.
inline std::uint64_t little_endian(std::string_view bytes, std::uint64_t offset, std::size_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    fail(ErrorKind::InvalidFormat, "it is cut short or damaged: a header ends too soon");
  }
  std::uint64_t value = 0;
  while (size-- > 0) value = value << 8 | static_cast<std::uint8_t>(bytes[offset + size]);
  return value;
}

}  // namespace treefold::io
