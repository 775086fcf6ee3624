// Works out the widest loads and stores that are safe for every pack of an operand, from its
// strides and alignment. The result is compiled into the kernel, as the `Access` of
// kernels/packs.cl.
#pragma once

#include <cstdint>

#include "backend/gpu/schedule/schedule.hpp"

namespace treefold::gpu {

/// How one operand's share of a pack lies in memory.
struct Access {
  int size = 0;       ///< Bytes in an element.
  int depth = 1;      ///< Positions in the pack: the schedule's, or 1 for an operand of row scope.
  int run = 1;        ///< Consecutive elements of the pack that are also consecutive in memory.
  int runs = 1;       ///< Runs in the pack.
  int alignment = 1;  ///< Of the start of every run of every pack.
  bool is_staged = false;  ///< Packs are read from shared memory, where the above describes them.

  int words() const { return runs * static_cast<int>(ceil_div(run * size, 4)); }
};

Access access_of(const graph::FoldTask& task, int operand, const Schedule& schedule);

}  // namespace treefold::gpu
