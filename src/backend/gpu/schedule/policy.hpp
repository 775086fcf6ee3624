// The numbers behind the GPU heuristic, with one struct for each file that reads them.
//
// They change speed and never bits. All were measured on an H100, whose memory is saturated by
// about 64 KiB of loads in flight on each multiprocessor. traits.hpp defines a *heavy* state and a
// *small* task, and schedule.hpp the other terms. Lengths count positions, and `_bytes` of a task
// are those of its main input.
#pragma once

#include <cstdint>

namespace treefold::gpu {

inline constexpr std::int64_t kib = 1024;
inline constexpr std::int64_t mib = 1024 * kib;

/// traits.cpp: what all mappings share.
struct CommonPolicy {
  /// Up to this size, a task is bound by latency rather than by bandwidth.
  std::int64_t small_task_bytes = 3 * mib;
  int max_thread_state_bytes = 128;  ///< What a thread's registers can spare for its rows' states.
  int least_block_threads = 32;      ///< A smaller block would leave part of a plane idle.
  int max_merged_pieces = 1 << 15;   ///< One cluster merges that many in a microsecond or two.
  int short_line = 8;                ///< A pack may take in several lines that are shorter.
};
inline constexpr CommonPolicy common_policy{};

/// choose.cpp: which mapping a layout gets.
struct MappingPolicy {
  /// The most interleaved rows for `NarrowColumns`. Heavy states of many rows take more shuffles
  /// than the denser loads are worth.
  int max_narrow_rows = 7;
  int max_heavy_narrow_rows = 4;
  int max_scattered_rows = 16;  ///< For light states, where the next such rows are far away.
  int min_narrow_length = 16;   ///< A shorter row would not give a plane's lanes enough to load.
  int min_narrow_line = 32;     ///< After a shorter line, memory goes on with other rows.
  int near_bytes = 64;      ///< Neighbouring threads that read this close together share sectors.
  int min_column_rows = 8;  ///< Neighbouring rows that make `Columns` worth choosing.
};
inline constexpr MappingPolicy mapping_policy{};

/// rows.cpp and held_rows.cpp: `Rows` and `NarrowColumns`.
struct RowsPolicy {
  // The depth of a pack.
  int strided_depth = 2;  ///< Where positions are not neighbours in memory.
  /// With heavy states and no more elements than this for each compute unit, packs shrink to
  /// spread a row over `tiny_row_threads`.
  int tiny_elements_per_unit = 256;
  int tiny_row_threads = 256;
  int min_straddling_depth = 4;  ///< Shallower packs are better deepened across a line's end.
  int max_straddling_depth = 8;
  /// Transposed rows of 1- or 2-byte elements get deep packs in lines up to `short_line`, and
  /// shallow ones in longer lines. Beyond `long_line`, a stride of `wide_step` rules out both.
  int deep_transposed_depth = 8;
  int shallow_transposed_depth = 4;
  int short_line = 32;
  int long_line = 128;
  int wide_step = 8;

  // The loads in flight, which registers limit.
  int loads = 8;  ///< Of 16 bytes each, they make 128 bytes a thread.
  int small_pack_loads = 16;
  int words = 32;       ///< Registers that loads in flight may take.
  int more_words = 48;  ///< The same for wide packs, packs over `large_pack_words`, and long rows.
  int large_pack_words = 8;
  int elements = 96;          ///< That a thread holds if it only folds.
  int emitted_elements = 32;  ///< If it also writes a result for each.
  /// The same in a row over `long_row`, which would otherwise need too large a cluster.
  int long_row_elements = 64;
  int long_row = 32 * 1024;
  /// Loads are given up for more threads until each compute unit has so many, or a row has
  /// `row_threads`. A row of heavy states that may be split has no real limit.
  int threads_per_unit = 128;
  int heavy_threads_per_unit = 256;
  int row_threads = 4096;
  int split_row_threads = 1 << 20;

  // The lanes of a short row.
  int short_row_loads = 4;  ///< What each lane keeps as a row shrinks; lanes are given up first.
  int few_lanes = 4;        ///< No fewer share a row, or `more_lanes` if it has `many_packs`.
  int more_lanes = 8;
  int many_packs = 32;

  // Rows that are fitted to one chunk, unless the task is small.
  int fitted_loads = 8;  ///< A row takes the fewest lanes that need no more.
  int min_fitted_lanes = 2;

  // Ragged rows that one worker takes in several steps. "Narrow" elements have 1 or 2 bytes.
  int ragged_chunk_packs = 256;  ///< The smallest chunk whose ragged end is worth avoiding.
  int narrow_ragged_chunk_packs = 128;
  int narrow_ragged_chunks = 4;      ///< In a longer row, the ragged chunk is a small part.
  int stepped_groups_per_unit = 64;  ///< With fewer, lone workers would not fill the device.
  int wide_stepped_groups_per_unit = 32;
  int stepped_loads = 4;
  int stepped_packs_per_lane = 16;
  int wide_stepped_packs_per_lane = 64;
  int min_stepped_lanes = 8;

  // The threads of a block.
  int threads = 256;
  int unsplit_threads = 1024;  ///< One block must take a whole row.
  /// For heavy states, where a block's planes wait longer for each other, unless a row is over
  /// `many_pieces_bytes`; and for packs that straddle lines.
  int small_block_threads = 128;
  std::int64_t many_pieces_bytes = 64 * mib;
  std::int64_t many_light_pieces_bytes = 4 * mib;  ///< The same for associative folds.
  int short_rows_threads = 128;  ///< Rows that need fewer share a block of this size.
  /// Blocks of whole rows grow until each compute unit has so many threads, or a block has these
  /// sixteenths of the most that the device allows.
  int full_unit_threads = 1536;
  int grown_block_sixteenths = 5;

  // Rows that a cluster holds.
  int min_cluster_workers = 4;  ///< In a block.
  int max_cluster_workers = 10;
  int neighbouring_units = 16;  ///< A cluster's blocks must all find room among so many.

  /// How far ahead rows are prefetched. At 14 MiB, they are evicted before they are used.
  std::int64_t prefetch_bytes = 1536 * kib;

  // Splitting rows, which costs a launch for each pass.
  std::int64_t on_chip_bytes = 256 * kib;  ///< The longest row of a small task that is not split.
  std::int64_t heavy_on_chip_bytes = 64 * kib;
  std::int64_t whole_row_bytes = 32 * kib;    ///< No shorter row is ever split.
  int enough_groups_per_unit = 4;             ///< So many fill the device without splitting.
  std::int64_t large_task_bytes = 128 * mib;  ///< From here on, one pass is split anyway.
  /// From `min_piece_task_bytes` on, a piece has at least so many bytes, to repay its join.
  int min_piece_bytes = 12 << 10;
  int min_heavy_piece_bytes = 8 << 10;
  std::int64_t min_piece_task_bytes = 16 * mib;

  // With several passes: the threads that a compute unit should have room for, which caps the
  // registers of each. "Weights" are operands beyond one input and one output.
  int resident = 1024;
  int crowded_resident = 768;       ///< For many elements in a thread, or weights.
  int wide_state_resident = 640;    ///< For 8-byte elements, or states over `narrow_state_bytes`.
  int very_crowded_resident = 512;  ///< For many elements and weights.
  int narrow_state_bytes = 8;
  int max_capped_state_bytes = 16;  ///< With larger states or more operands, there is no cap.
  int max_capped_operands = 4;
  int few_loads = 4;
  int max_crowded_elements = 40;  ///< Of a fitted row with weights. More need more registers.
  int max_resident_blocks = 16;
};
inline constexpr RowsPolicy rows_policy{};

/// columns.cpp: `Columns`.
struct ColumnsPolicy {
  // The width of a pack.
  int narrow_heavy_bytes = 32;  ///< Up to here, threads with heavy states take one row each.
  int short_row = 32;           ///< Up to here, the width must also suit the stores.
  int tiny_row = 8;             ///< Around here and below, stores cost as much as loads.
  /// With fewer, shifting unaligned words costs more than it saves.
  int min_shifted_columns = 160;

  // The loads in flight.
  int loads = 8;  ///< The least, and all that several passes or a small task take.
  int bytes_in_flight = 64;
  int max_loads = 32;
  /// Few threads with wide, heavy states fit a compute unit, so from `heavy_task_bytes` on, each
  /// has more in flight.
  int heavy_bytes_in_flight = 128;
  int max_heavy_loads = 16;
  std::int64_t heavy_task_bytes = 64 * mib;

  // The threads that keep one compute unit's share of memory busy.
  int busy_threads = 960;
  int deep_busy_threads = 480;  ///< If each has `deep_chunk_bytes` in flight.
  int deep_chunk_bytes = 128;
  /// Heavy states make each thread costly: it has many registers, and its share of joins and
  /// merges. These apply from `modest_task_bytes` to `large_task_bytes`; the second to packs of one
  /// row, from `medium_task_bytes` on.
  int heavy_busy_threads = 380;
  int heavy_narrow_busy_threads = 700;
  std::int64_t modest_task_bytes = 12 * mib;
  std::int64_t medium_task_bytes = 24 * mib;
  std::int64_t large_task_bytes = 128 * mib;

  // The block.
  int threads = 256;
  int small_block_threads = 128;  ///< To spread few waves evenly, given over `many_groups`.
  int many_groups = 64;
  int large_task_waves = 4;  ///< Workers are added for so many waves, so the last matters little.
  int min_side_by_side = 8;  ///< Groups in a block, whose loads are neighbours in memory.
  int few_blocks = 8;        ///< With fewer side by side, their sizes are evened out.

  // Splitting rows.
  int narrow_bytes = 40;  ///< Of all rows together. Up to here, each worker takes one step.
  int large_blocks_per_unit = 16;      ///< What a large task is split into.
  int min_waves = 3;                   ///< With fewer, it takes a single wave instead.
  int positions_per_state_byte = 128;  ///< In each of its pieces, so that writing states is cheap.

  // One launch of narrow blocks, for tasks of a few MiB.
  std::int64_t one_launch_bytes = 8 * mib;
  int min_one_launch_length = 256;
  int max_one_launch_length = 2048;
  int one_launch_groups = 8;  ///< Of a word each, they make a block one sector wide.
  int one_launch_depth = 16;
  int one_launch_threads = 512;
  /// Larger blocks replace a few pieces while the task's bytes times its pieces stay within this.
  std::int64_t joined_bytes = 72 * mib;
  int max_joined_pieces = 8;

  // One wave of blocks that take whole rows, if they fill `unsplit_percent` of the compute units.
  int unsplit_percent = 70;
  /// In a longer task, narrow blocks or idle units cost more than a second launch.
  std::int64_t long_unsplit_bytes = 96 * mib;
  int long_unsplit_percent = 85;
  int min_unaligned_unsplit_bytes = 512;  ///< The width of a block, in such a task.
  int unsplit_pack_bytes = 8;             ///< Of each position.
  int max_unsplit_width = 4;
  int unsplit_threads = 512;
  int min_unsplit_threads = 384;
  /// Moments need more threads for their arithmetic, and fall behind memory even so. But split,
  /// they cost a slow merge and two launches for rare rows.
  int unsplit_moments_width = 2;
  int unsplit_moments_threads = 768;
  std::int64_t max_unsplit_moments_bytes = 512 * mib;
  int max_state_bytes = 16;  ///< Larger states are neither joined so, nor given a cap on registers.

  // The threads that a compute unit should have room for, given heavy states and many steps.
  int few_steps = 4;
  int resident = 512;
  int lean_resident = 1024;  ///< For associative folds of packs up to `lean_depth`.
  int lean_depth = 8;
  int max_resident_blocks = 8;
};
inline constexpr ColumnsPolicy columns_policy{};

/// short_rows.cpp: `ShortRows` and `StagedRows`.
struct ShortRowsPolicy {
  /// Beyond this, neighbouring threads' loads are too far apart for the L1 cache to keep up.
  int max_direct_bytes = 64;
  int max_staged_bytes = 512;   ///< Of a pack that is read through shared memory.
  int max_pack_elements = 128;  ///< All are in one thread's registers at once.
  int max_heavy_length = 8;     ///< In a small task, a longer chain of combines is better shared.
  int threads = 256;
  /// Staged blocks shrink as packs grow, which keeps their shared memory small.
  int staged_threads = 128;
  int large_pack_threads = 64;
  int large_pack_bytes = 256;
};
inline constexpr ShortRowsPolicy short_rows_policy{};

/// transposed.cpp: reading slabs where they lie.
struct TransposedPolicy {
  int min_slab = 8;           ///< Shorter slabs are left to `Rows` and `Columns`.
  int max_lane_slab = 64;     ///< The longest that one lane takes whole, as a single pack.
  int max_worker_slab = 128;  ///< The longest that one worker does.
  int long_subtree = 32;      ///< A slab with this factor has subtrees worth a thread each.
  int narrow_subtree = 8;     ///< The same where a few rows share each pack.
  int long_leading_axis = 8;  ///< A shorter one cannot fill a plane's loads alone.

  int elements_in_flight = 32;
  int bytes_in_flight = 128;
  int lane_vectors_in_flight = 4;  ///< For whole slabs, given `full_unit_threads` on each unit.
  int full_unit_threads = 1024;
  int min_aligned_depth = 4;  ///< Shallower packs are better deepened across a line's end.

  int threads = 256;
  int whole_slab_threads = 128;
  int busy_threads = 960;  ///< As in `ColumnsPolicy`.
  int heavy_busy_threads = 480;

  /// A few interleaved rows need a leading axis this long. Up to `max_gathered_rows` of them, or
  /// more of 1- or 2-byte elements, may each be gathered.
  int min_narrow_leading_axis = 4;
  int max_gathered_rows = 4;
  int max_gathered_narrow_rows = 6;

  /// The L1 cache gathers a short leading axis by itself if at least `cached_rows` follow it in
  /// memory, or an axis of `cached_axis` with a stride under `cached_step` does. A slab must then
  /// lie within `cached_bytes`.
  int cached_rows = 8;
  int cached_axis = 32;
  int cached_step = 24;
  std::int64_t cached_bytes = 64 * kib;
};
inline constexpr TransposedPolicy transposed_policy{};

/// slabs.cpp: which axis neighbouring threads read along.
struct SlabPolicy {
  int long_axis = 8;      ///< The densest axis leads if it is this long.
  int long_partner = 32;  ///< Otherwise a later one that shares its sectors does, if this long.
};
inline constexpr SlabPolicy slab_policy{};

/// gathered.cpp: `Gathered` and `Skewed`.
struct GatheredPolicy {
  int min_length = 1024;  ///< A shorter row does not repay a block's copy.
  int threads = 256;
  int staging_bytes = 32 << 10;  ///< For a block of `threads`, like the next.
  int max_staging_elements = 16 << 10;
  int min_slabs = 10;  ///< If a block's copy holds fewer, the mapping is `Skewed`.

  int depth = 8;
  /// Heavy states are costly to shuffle, and deep packs need fewer shuffles.
  int heavy_depth = 16;
  int loads = 8;

  /// Smaller blocks overlap better. Elements of 1 or 2 bytes get them if they still read runs of
  /// `min_run` slabs, or of `min_far_run` where those are over `far_step` bytes apart.
  int small_block_threads = 128;
  int min_run = 24;
  int min_far_run = 40;
  int far_step = 4096;
  int short_leading_axis = 16;  ///< `Skewed` gets small blocks up to here.

  int min_slab_threads = 8;  ///< That copy one slab's piece, in `Skewed`.
  int min_slab_pieces = 4;   ///< Pieces overhang their slab, which costs little if they are short.

  int resident = 1024;              ///< Threads that a compute unit should have room for.
  int max_capped_state_bytes = 16;  ///< With larger states, registers are not capped.
  int max_resident_blocks = 16;
};
inline constexpr GatheredPolicy gather_policy{};

/// staging.cpp and schedule.cpp: how a block's threads gather its copy.
struct StagingPolicy {
  int max_loads = 44;       ///< Elements that a thread has in flight, each in a register.
  int max_wide_loads = 16;  ///< Of 8 bytes.
  int max_skewed_loads = 36;
  int run_overhead = 8;  ///< Finding a run's address costs as much as copying so many elements.
  /// Lines shorter than these would leave too few loads in flight, so a run spans several.
  int short_line = 16;
  int short_skewed_line = 8;
};
inline constexpr StagingPolicy staging_policy{};

/// outbox.cpp: results that go through shared memory.
struct OutboxPolicy {
  /// Packs that are so aligned are stored directly. With under `few_lanes`, only aligned vectors
  /// are.
  int direct_alignment = 8;
  int few_lanes = 8;
  int min_direct_lanes = 4;
  int max_loads = 4;  ///< Of a long row, that an outbox holds.
};
inline constexpr OutboxPolicy outbox_policy{};

/// output_transpose.cpp: tiles of groups.
struct GroupTilePolicy {
  int max_row_bytes = 192;  ///< Beyond this, a sector for each row's result costs little.
  int max_height = 8;       ///< A sector of 4-byte results.
  int max_narrow_height = 16;
  int store_weight = 17;  ///< Times the square root of the stores per load, it is the best height.
};
inline constexpr GroupTilePolicy group_tile_policy{};

/// launches.cpp.
struct LaunchPolicy {
  /// Launches that nearly always end at once should be one wave of blocks.
  int retry_blocks_per_unit = 4;
  /// With so many neighbouring rows for each piece, the states are laid out and merged as columns.
  int rows_per_piece = 64;
};
inline constexpr LaunchPolicy launch_policy{};

/// two_way.cpp: rows whose columns are summed on the way.
struct TwoWayPolicy {
  /// A compute unit has room for so many threads with so many loads, at 128 registers each. With
  /// one sum of 16-bit rows, twice the threads fit if each has half the loads, and wait less.
  int threads = 512;
  int loads = 4;
  /// The least that a plane reads of one row at once. Longer rows take more lanes, so that fewer
  /// share a turn and the block still fits.
  int least_positions = 64;
  int shared_bytes = 228 << 10;      ///< Of a compute unit.
  int other_shared_bytes = 5 << 10;  ///< What a block needs besides its counter.
  double sum_bytes = 8;              ///< Each of a block's sums is written and read again.
  /// In multiples of one pass over the rows. Beyond this, a second pass for the columns is better.
  double max_cost = 1.6;
};
inline constexpr TwoWayPolicy two_way_policy{};

/// The files of codegen/.
struct CodegenPolicy {
  /// A short launch gains less from a second path for full chunks than that costs to compile and
  /// fetch.
  int min_two_path_elements = 1 << 22;
  /// In columns, a stride of fewer elements is compiled in, so that loads can share an address.
  int max_constant_stride = 160;
  /// With no more loads than this, latency matters more than registers, so every input is loaded in
  /// the first pass.
  int few_loads = 2;
};
inline constexpr CodegenPolicy codegen_policy{};

}  // namespace treefold::gpu
