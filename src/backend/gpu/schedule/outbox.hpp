// Unaligned rows of results go through shared memory; see kernels/outbox.cl. This lays that out.
#pragma once

#include <vector>

#include "backend/gpu/schedule/schedule.hpp"

namespace treefold::gpu {

struct Outboxes {
  std::vector<int> operands;  ///< Each plane has an outbox for each of these.
  int loads = 0;              ///< The packs that each thread puts in one before it is emptied.
  int vectors = 0;            ///< Of 16 bytes, in each.

  /// In a whole block.
  int bytes(const Schedule& s) const {
    const auto count = static_cast<int>(operands.size());
    return count == 0 ? 0 : s.threads() / s.plane * count * vectors * vector_bytes;
  }
};

Outboxes outboxes_of(const graph::FoldTask& task, const Schedule& schedule);

}  // namespace treefold::gpu
