#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "backend/gpu/schedule/schedule.hpp"

namespace treefold::gpu {

/// What a launch does with the flag at the start of the workspace, through which a task with split
/// rows tells its last launches whether any row raised the alarm.
enum class FlagUse : std::uint8_t {
  None,
  Clears,
  Sets,   ///< If the graph's alarm is raised.
  Tests,  ///< The launch does nothing unless the flag is set.
};

/// What threads do after an alarm in a launch that has whole rows. Its graph is then one from
/// `graph::with_retry`, whose further rounds start two after the usual ones.
struct Retry {
  int usual_rounds;
  int usual_nodes;
  std::vector<graph::Value> outputs;
};

/// One launch of the reduction kernel.
struct LaunchSpec {
  graph::FoldTask task;
  Schedule schedule;
  std::int64_t row_length = 0;  ///< What the graph's `Length` is.
  /// For each operand, which of the caller's pointers it is relative to. The number after the
  /// caller's last operand is the workspace.
  std::vector<int> pointers;
  /// For each operand, the bytes from one piece's states to the next's; 0 if it holds no states.
  std::vector<std::int64_t> piece_strides;
  bool follows = false;  ///< It overlaps the launch before it.
  bool leads = false;    ///< The launch after it overlaps it.
  FlagUse flag = FlagUse::None;
  std::optional<Retry> retry{};

  /// The rounds that every row takes. The pass after them stores its results.
  int usual_rounds() const { return retry ? retry->usual_rounds : task.graph.rounds(); }

  /// Whether any count or position needs more than 31 bits.
  bool needs_wide_indices() const {
    const graph::Layout& layout = task.layout;
    constexpr std::int64_t limit = (std::int64_t{1} << 31) - (1 << 20);  // Room for idle threads.
    const std::int64_t slabs = schedule.piece_digits(layout)[0] * schedule.groups_per_block + 2;
    return std::max(layout.rows, schedule.groups(layout) * schedule.width) * schedule.pieces >
               limit ||
           (schedule.mapping == Mapping::Skewed && slabs * slab_of(layout) > limit) ||
           layout.first + schedule.pieces * schedule.piece_positions() > limit ||
           element_count(layout.reduced) > limit;
  }
};

}  // namespace treefold::gpu
