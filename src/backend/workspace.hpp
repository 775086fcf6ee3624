#pragma once

#include <cstdint>

namespace treefold::backend {

/// The workspace that a fold's schedule may plan for, given the bytes of its main input. Once its
/// arrays are padded, that stays under the documented 2% plus 1 MiB.
constexpr std::int64_t workspace_limit(std::int64_t input_bytes) {
  return input_bytes / 52 + (960 << 10);
}

}  // namespace treefold::backend
