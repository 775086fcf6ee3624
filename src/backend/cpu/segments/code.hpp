// Compiles the graph of a task of segments to tile code. No one shape of tile suits every length,
// so there is a *tier* of code for each range of lengths.
#pragma once

#include <cstdint>
#include <vector>

#include "backend/cpu/segments/sums.hpp"
#include "backend/cpu/tile/code.hpp"
#include "graph/segment_task.hpp"

namespace treefold::cpu::segments {

inline constexpr int max_tiers = 4;
inline constexpr std::int64_t max_batched_length = 256;
inline constexpr std::int64_t max_batch_segments = max_summed_segments;
inline constexpr std::int64_t max_tile_rows = 512;

struct Tier {
  std::int64_t longest;  ///< Of the segments that it takes.
  TileCode code;         ///< Its last input is the segment's length.
  std::int64_t scratch_offset;
};

struct Code {
  /// By rising length. All but the last fold batches of segments that are equally long.
  std::vector<Tier> tiers;
  std::int64_t scratch_bytes = 0;
  /// If not null, it gives the states of the graph's one fold from the first input.
  SumKernel sum = nullptr;

  std::int64_t longest_batched() const { return tiers[tiers.size() - 2].longest; }
};

/// `graph` is the task's own, or its usual graph.
Code compile_code(const graph::SegmentTask& task, const graph::Graph& graph,
                  const InstructionSet& isa);

}  // namespace treefold::cpu::segments
