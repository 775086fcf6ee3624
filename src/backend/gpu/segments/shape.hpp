// How a GPU divides a task of segments whose index is offsets or a table.
//
// The host knows no lengths, so nothing here depends on them. From its own start, each segment is
// cut into *pieces*, and each piece into *packs*, which one thread loads at once. Both are
// subtrees. The states of a segment with several pieces go to the workspace, for further launches
// to merge.
#pragma once

#include <cstdint>

#include "graph/segment_task.hpp"

namespace treefold::gpu::segments {

struct Shape {
  bool along = true;        ///< Whether along.cl runs, or else across.cl.
  int width = 1;            ///< The neighbouring columns in a pack: a *group*.
  int depth = 1;            ///< The positions in a pack.
  int piece = 1;            ///< The positions in a piece.
  int slots = 1;            ///< Along: the packs that a block has room for.
  int resident_blocks = 1;  ///< That must fit on a compute unit, which bounds their registers.
  int merge_loads = 1;      ///< The states that a merging thread loads at once.

  /// Along: the places in which a block's pieces start.
  std::int64_t tile() const { return slots - piece / depth; }
};

inline constexpr int block_threads = 128;  ///< In every kernel.

/// The states that one thread of a merge joins.
inline constexpr int merge_fan_in = 64;

Shape choose_shape(const graph::SegmentTask& task);

}  // namespace treefold::gpu::segments
