// Finds where a split reduction (see split_reduce.hpp) should divide a row into subtrees, by
// estimating how long the runs of memory are that its tiles would then read.
#pragma once

#include <cstdint>
#include <optional>

#include "backend/cpu/schedule/policy.hpp"
#include "graph/fold_task.hpp"

namespace treefold::cpu {

/// A subtree is `length` indices of reduced axis `axis`, with all of the axes after it.
struct SplitPoint {
  int axis;
  std::int64_t length;
  std::int64_t subtree;
};

/// The bytes of the main input that a tile can take from one place, if the reduced axes from
/// `first` on keep their order. It is at most `long_run_bytes`.
std::int64_t contiguous_bytes(const graph::FoldTask& task, int first,
                              std::int64_t tile_elements = locality_policy.tile_elements);

/// The same for the tiles that are prefetched together where they are transposed on loading.
std::int64_t contiguous_bytes_when_transposing(graph::FoldTask task);

/// Of the subtrees of at least `shortest`, the longest whose tiles come closest to long spans.
/// Nothing if the uncut task does as well.
std::optional<SplitPoint> split_for_locality(const graph::FoldTask& task, std::int64_t shortest);

/// Where rows take turns in memory with runs that tiles would split, subtrees of at least
/// `shortest` that make the input one stream. Nothing unless the processor `prefers_one_stream`.
std::optional<SplitPoint> split_for_one_stream(const graph::FoldTask& task, std::int64_t shortest);

/// The longest subtrees of at most `longest`.
SplitPoint longest_split(const graph::FoldTask& task, std::int64_t longest);

}  // namespace treefold::cpu
