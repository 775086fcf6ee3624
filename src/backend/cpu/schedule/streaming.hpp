#pragma once

#include <cstdint>

#include "backend/cpu/schedule/traits.hpp"

namespace treefold::cpu {

/// The ways of reading in which the processor's own prefetcher does better than the `Prefetcher`.
/// All but `Columns` are for one that `prefers_one_stream`, and kernels help it with `fetch_ahead`.
enum class Streaming : std::uint8_t {
  None,
  Rows,     ///< One fold reads each tile where it lies, from its first byte to its last.
  Columns,  ///< A tile is a few long lines, which are folded where they lie.
  Pixels,   ///< A copy separates a few channels from one stream.
  Planes,   ///< A copy interleaves a few channels, from a stream for each.
};

/// For tiles whose lines are rows.
Streaming streaming_along(const TaskTraits& traits);

}  // namespace treefold::cpu
