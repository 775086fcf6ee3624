#pragma once

#include <cstdint>

#include "backend/gpu/schedule/schedule.hpp"

namespace treefold::gpu {

/// How a block lays out its copy of the main input in shared memory. kernels/stage_*.cl fill it.
struct Staging {
  std::int64_t vectors = 0;  ///< Of 16 bytes. None if the schedule reads memory directly.

  // For a gathered schedule.
  std::int64_t loads = 0;   ///< Elements that a thread has in flight.
  std::int64_t pitch = 0;   ///< Bytes between two teams' pieces.
  std::int64_t margin = 0;  ///< Bytes before the first piece.
  std::int64_t slabs = 0;   ///< That a lone piece can touch.
  std::int64_t runs = 0;    ///< Of `loads` places, that cover a skewed piece wherever it starts.
  bool swizzles = false;    ///< Vectors are shuffled to avoid bank conflicts.
};

Staging staging_of(const graph::FoldTask& task, const Schedule& schedule);

}  // namespace treefold::gpu
