// What the heuristic knows of a task and a device, and the steps that all mappings share.
// choose.cpp picks a mapping, each of which has a file that sets its knobs. Their thresholds are in
// policy.hpp.
#pragma once

#include <cstdint>
#include <optional>

#include "backend/gpu/schedule/choose.hpp"

namespace treefold::gpu {

/// The greatest power of two that is within every one of the bounds, and at least 1.
int pow2_within(std::initializer_list<std::int64_t> bounds);

/// The size of each share when `count` is split into the fewest even shares of at most `most`.
int even_share(std::int64_t count, std::int64_t most);

struct TaskTraits {
  TaskTraits(const graph::FoldTask& whole, const backend::TuningConfig& chosen,
             const Target& target, bool allows_pieces);

  const graph::FoldTask& task;
  const graph::Layout& layout;
  const backend::TuningConfig& config;
  const Capabilities& limits;
  int units;  ///< Compute units: multiprocessors, in CUDA's terms.
  int plane;  ///< Lanes in a plane; 1 if the device or the config rules planes out.
  /// Whether several workers may, or must, share a row; and whether it may have several pieces.
  bool may_share;
  bool must_share;
  bool may_split;

  // Of the main operand, in bytes: an element, the strides of its last kept and reduced axes, and
  // the whole.
  int size;
  std::int64_t row_step;
  std::int64_t position_step;
  std::int64_t bytes;

  int state_bytes;
  int passes;      ///< Over each row: the rounds, and one more for element outputs.
  bool is_heavy;   ///< A state has several fields, so combining or shuffling it is costly.
  bool is_small;   ///< Latency matters more than bandwidth.
  int max_width;   ///< Rows whose states fit a thread's registers.
  int max_stored;  ///< Rows whose results a thread can store without wasting memory's sectors.

  bool is_main_an_input() const { return layout.main < std::ssize(task.graph.inputs()); }

  /// A few rows that are interleaved densely, so that a vector holds several positions of each.
  bool is_interleaved() const;

  /// The most positions, up to `wanted`, that never straddle the end of the last reduced axis.
  int depth_up_to(std::int64_t wanted) const;

  /// The same for a pack that may straddle it, or take in several lines if they are short.
  int straddling_depth_up_to(std::int64_t wanted) const;
  bool has_short_lines() const;

  /// What the configuration asks for, or else `usual`, within the device's limit.
  int block_threads(int usual) const;
  std::int64_t packs(const Schedule& s) const { return ceil_div(layout.length, s.depth); }
  std::int64_t chunks(const Schedule& s) const;
  bool fits_shared_memory(const Schedule& s) const;

  /// The most pieces that keep the workspace within 2% of the input and a MiB.
  std::int64_t max_pieces() const;

  /// Sets the steps, and splits rows until there are `blocks` blocks, as far as the workspace's
  /// limit and `least_steps` allow. Workers that would have nothing to do are dropped.
  void set_steps_and_pieces(Schedule& s, std::int64_t blocks, std::int64_t least_steps) const;

  /// Halves the groups in a block while they would have no rows or no shared memory, down to one
  /// plane of threads.
  void trim_groups(Schedule& s) const;
};

/// `Mapping::ShortRows` or `Mapping::StagedRows`, if the layout suits one.
std::optional<Schedule> schedule_short_rows(const TaskTraits& traits);

/// A schedule that reads a transposed layout densely, if its lengths allow one.
std::optional<Schedule> schedule_transposed(const TaskTraits& traits);

/// `Mapping::Gathered` or `Mapping::Skewed`, for a transposed layout that is aligned to its
/// elements.
std::optional<Schedule> schedule_gathered(const TaskTraits& traits);

/// Sets the schedule's `tile`, if results would otherwise be scattered.
void tile_for_transposed_output(const TaskTraits& traits, Schedule& s);

/// `Mapping::Rows` or `Mapping::NarrowColumns`.
Schedule schedule_rows(const TaskTraits& traits, Mapping mapping);

/// `Mapping::Columns`.
Schedule schedule_columns(const TaskTraits& traits);

}  // namespace treefold::gpu
