// Some mappings *stage* the main input: a block copies its part to shared memory, reading in the
// order of global memory, and its threads then fold from that copy. This lays out the copy, which
// kernels/staging_*.cl fill.
#pragma once

#include <cstdint>

#include "backend/gpu/schedule/schedule.hpp"

namespace treefold::gpu {

struct Staging {
  std::int64_t vectors = 0;  ///< Of 16 bytes. None if the schedule reads memory directly.

  // For `Gathered` and `Skewed`.
  std::int64_t loads = 0;   ///< Elements that a thread has in flight.
  std::int64_t pitch = 0;   ///< Bytes between the pieces of two slabs, in `Skewed`.
  std::int64_t margin = 0;  ///< Bytes before the first piece.
  std::int64_t slabs = 0;   ///< The most that one piece can touch, in `Gathered`.
  std::int64_t runs = 0;    ///< Of `loads` positions, to cover a skewed piece wherever it starts.
  bool swizzles = false;    ///< Vectors are shuffled to avoid bank conflicts.
};

Staging staging_of(const graph::FoldTask& task, const Schedule& schedule);

}  // namespace treefold::gpu
