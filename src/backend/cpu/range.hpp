#pragma once

#include <algorithm>
#include <cstdint>

namespace treefold::cpu {

struct Range {
  std::int64_t first = 0;
  std::int64_t count = 0;

  std::int64_t end() const { return first + count; }
};

/// One of `parts` nearly equal ranges that make up `count`.
inline Range part_of(std::int64_t count, std::int64_t parts, std::int64_t index) {
  const std::int64_t least = count / parts;
  const std::int64_t longer = count % parts;
  return {index * least + std::min(index, longer), least + (index < longer ? 1 : 0)};
}

}  // namespace treefold::cpu
