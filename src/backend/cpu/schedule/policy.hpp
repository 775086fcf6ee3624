// The numbers behind the CPU heuristics, with one struct for each file that reads them.
//
// They change speed and never bits. They were measured on Intel's Xeons and AMD's Zen 4 and 5.
// docs/internals/cpu.md defines the terms. A *run* is elements that are evenly spaced in memory
// along one axis, and a name without a unit counts elements.
#pragma once

#include <cstdint>

#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu {

inline constexpr std::int64_t kib = 1024;
inline constexpr std::int64_t mib = 1024 * kib;
inline constexpr std::int64_t page_bytes = 4 * kib;

/// Memory is read at full speed in runs of this many bytes.
inline constexpr std::int64_t long_run_bytes = 2 * kib;
/// What is prefetched at once around a transposing copy, so that its reads are long.
inline constexpr std::int64_t transposed_prefetch_bytes = 128 * kib;

/// Where the processor `prefers_one_stream`: what its own prefetcher takes for a stream.
struct StreamPolicy {
  std::int64_t lone_run_bytes = 512 * kib;  ///< A run this long is a stream by itself.
  std::int64_t adjacent_bytes = 64 * kib;   ///< So are rows that lie end to end for this long.
  /// Shorter rows make no stream, since memory would idle while each is finished.
  int min_row_bytes = 32;
  /// That prefetcher falls behind a loop that does much between its loads, so a fold also fetches
  /// this far ahead.
  std::int64_t lead_bytes = 6 * kib;
  /// So does a copy that separates or interleaves up to so many channels.
  int max_channels = 4;
};
inline constexpr StreamPolicy stream_policy{};

/// schedule/traits.cpp: threads and memory.
struct ResourcePolicy {
  double cycles_per_thread = 12'000;  ///< Sharing less work than this costs more than it saves.
  int bytes_per_cycle = 8;            ///< What one core draws from memory.
  int merge_cycles = 3;  ///< For each leaf that is a whole state, which only general kernels take.

  /// A piece has this many bytes of input for each byte of its state. A short last piece may double
  /// that 1%.
  int input_per_state_byte = 100;
  /// Where sharing is forced, shorter pieces may take this much workspace.
  std::int64_t forced_workspace_bytes = 256 * kib;

  /// The threads share the input's size over the divisor plus the floor, up to the most for each.
  int scratch_divisor = 50;
  std::int64_t scratch_floor = 768 * kib;
  std::int64_t max_scratch_bytes = 1 * mib;
};
inline constexpr ResourcePolicy resource_policy{};

/// schedule/composite.cpp: the arrays between two executables.
struct WorkspacePolicy {
  /// They take at most this part of the bytes that the task moves, plus the floor.
  int traffic_divisor = 64;
  std::int64_t floor = 640 * kib;
  /// What they leave of `backend::workspace_limit` to the executables themselves.
  std::int64_t reserve = 320 * kib;
};
inline constexpr WorkspacePolicy workspace_policy{};

/// schedule/tile_shape.cpp.
struct TilePolicy {
  // The size of a tile. Tiles are large, since the steps between them are slow while memory is
  // busy.
  /// One that is folded where it lies is only a unit of prefetching.
  std::int64_t in_place_kib = 64;
  /// A copy, or a tile that many steps read, should stay in the first-level cache.
  std::int64_t reread_kib = 16;
  std::int64_t copied_rows_kib = 16;
  std::int64_t copied_columns_kib = 32;
  int tiles_in_scratch = 4;  ///< With several passes, a tile takes no larger a part of the scratch.
  /// Where the processor `prefers_one_stream`, memory idles between tiles. Those of streams and of
  /// copied rows are then as large as leaves each thread `large_tiles`.
  std::int64_t max_streamed_kib = 512;
  std::int64_t max_copied_rows_kib = 128;
  int large_tiles = 8;
  /// Streamed pixels stay in the first-level cache together with their copy and the next tile.
  std::int64_t pixels_kib = 16;
  /// A smaller tile takes longer to start than to copy.
  std::int64_t min_in_place_bytes = 8 * kib;
  /// Addresses this far apart share a set of the second-level cache, of which a tile may take so
  /// many ways: the next tile needs the rest.
  std::int64_t cache_way_bytes = 64 * kib;
  int cache_ways = 8;

  // What is prefetched at once. Memory is fastest in many streams, which takes several small tiles.
  std::int64_t prefetch_bytes = 64 * kib;
  /// More is fetched where that lengthens runs that would be under `short_run_bytes`.
  std::int64_t scattered_prefetch_bytes = 256 * kib;
  std::int64_t short_run_bytes = 8 * cache_line;
  std::int64_t min_prefetched_tile_bytes = 8 * kib;  ///< Smaller tiles count as this large.

  // Whether lines are rows or positions.
  int narrow_run = 12;  ///< Fewer neighbouring columns waste too much of a vector.
  /// The same in bytes for columns that are folded where they lie, within the two bounds. Runs that
  /// lie end to end are the cheapest to transpose instead.
  int narrow_in_place_bytes = 18;
  int narrow_packed_bytes = 28;
  int min_narrow_run = 5;
  int max_narrow_run = 14;
  std::int64_t min_narrow_line = 2 * packet;  ///< Narrow columns are transposed to lines this long.
  std::int64_t min_packed_rows = 4 * packet;  ///< That lie end to end, to be folded as one line.
  /// Rows take turns in memory if at least so many are at most so far apart.
  std::int64_t min_interleaved_rows = 2 * packet;
  int max_interleaved_elements = 4;
  std::int64_t max_interleaved_bytes = 2 * cache_line;
  std::int64_t min_in_place_row = 20;  ///< The shortest row that is folded along, where it lies.
  std::int64_t min_padded_row = 3 * packet;  ///< The same if its padding is mapped and stored too.
  int max_aspect = 4;  ///< Rows are always lines if their length is so many times their number.

  // Blocks.
  int blocks_per_thread = 8;
  std::int64_t neighbour_bytes = 4 * cache_line;  ///< Rows within this distance are read together.
  int min_one_block_lines = 4;

  // Lines that are rows.
  std::int64_t max_rows = 4096;
  int min_line = 256;     ///< Rows are added to read whole pages only while lines stay this long.
  int tiles_per_run = 6;  ///< With so many to a run, few tiles cross its end and need a copy.
  /// A part of a run is read in place if it is a whole tile, or if its lines and the tile that the
  /// cache's sets allow are both long enough.
  std::int64_t whole_tile_bytes = 32 * kib;
  std::int64_t long_part_bytes = 1 * kib;
  std::int64_t min_part_tile_bytes = 16 * kib;
  int many_runs = 2;  ///< A block of narrow columns that has so many runs takes them whole.

  // Lines that are positions.
  std::int64_t lines = 16;  ///< Enough to repay the merging of a tile's states, yet long ones.
  int few_lines = 8;        ///< With fewer, most of the work is in the steps for each row.
  std::int64_t max_whole_columns = 24;      ///< Columns this short are one tile.
  std::int64_t max_whole_row = 8 * packet;  ///< So are short rows, which are then transposed once.
  std::int64_t transposed_lines = 2 * packet;  ///< In a tile of longer ones.
  int interleaved_runs = 8;  ///< Of the last reduced axis in a tile, so that few are cut in two.
  /// The most columns, so that the values for each stay in the first-level cache.
  int max_columns = 4096;
  int max_mapped_columns = 2048;
  int max_columns_of_few_lines = 1024;
  /// Shorter runs of columns share a block. They are copied side by side or, if they have
  /// `min_folded_run_bytes`, folded in place one by one.
  int own_block_run_bytes = 2000;
  std::int64_t min_folded_run_bytes = 2 * cache_line;
  int many_copied_runs = 4;  ///< A block that has so many takes them whole.
  /// Intel's own prefetcher follows a few lines of about a page.
  int min_followed_line_bytes = 3500;
  int min_followed_lines = 8;
  int max_followed_lines = 24;
};
inline constexpr TilePolicy tile_policy{};

/// schedule/tiling.cpp.
struct TilingPolicy {
  int batches_per_thread = 8;  ///< So that threads that finish early can help the others.
  int min_batch_tiles = 4;     ///< The first tile of a batch is not prefetched.
  /// With fewer blocks for each thread, rows of one pass are split.
  int min_blocks_per_thread = 4;

  /// A task of up to so much for each thread counts as cached. A transposed one may have only the
  /// second in all.
  std::int64_t second_level_bytes = 1 * mib;
  std::int64_t cached_transposed_bytes = 192 * kib;
  int cached_batches_per_thread = 4;
  std::int64_t cached_block_bytes = 512 * kib;  ///< It stays in cache while the next is fetched.

  /// Panels go through the second-level cache, which costs more than reading runs this long does.
  std::int64_t tolerable_run_bytes = 6 * cache_line;
  std::int64_t min_panel_bytes = 32 * kib;
  std::int64_t max_panel_bytes = 600 * kib;
};
inline constexpr TilingPolicy tiling_policy{};

/// schedule/split_points.cpp.
struct LocalityPolicy {
  int tile_elements = 16384;  ///< Of the typical tile whose runs of memory are estimated.
  /// Memory hardly notices a gap this long, unless other tiles come back to read it.
  std::int64_t harmless_gap_bytes = 3 * cache_line;
  /// With longer slabs, a transposing tile takes too little of each cache line.
  int max_transposed_slab = 320;
  int min_gain = 2;  ///< A split must make runs this many times as long.
};
inline constexpr LocalityPolicy locality_policy{};

/// schedule/split_reduce.cpp.
struct SplitReducePolicy {
  /// The order of reading hardly matters to an input that fits a cache, unless it is transposed.
  std::int64_t min_task_bytes = 512 * kib;
  /// Merging a byte of state costs as much as folding so many bytes of input, which sets the
  /// shortest subtree that is worth while. Scattered input is itself slow, so it gets the second.
  int merge_cost = 16;
  int scattered_merge_cost = 4;
  std::int64_t scattered_run_bytes = 4 * cache_line;
  int min_subtree = 8;
  int max_state_ratio = 4;  ///< States count as no more than this many times an element.
  int min_streamed_subtree = 64;
  int outer_budget_divisor = 8;  ///< Of two nested splits, the outer gets this part of the budget.
};
inline constexpr SplitReducePolicy split_policy{};

/// schedule/skewed_columns.cpp.
struct SkewedColumnsPolicy {
  std::int64_t max_subtree = 512;  ///< With the next, it bounds a thread's scratch.
  std::int64_t max_lanes = 1024;
  std::int64_t min_lanes = 16;  ///< What the kernel needs.
  /// A densest axis of up to so many bytes shares the lanes with the next axis in memory.
  std::int64_t short_kept_bytes = 4 * cache_line;
  std::int64_t short_reduced_bytes = 6 * cache_line;
  /// Slabs up to so many elements apart are gathered side by side, so many columns at a time.
  std::int64_t max_gathered_stride = 8;
  std::int64_t gathered_columns = 32;

  /// A lane reads up to two subtrees more than its slab, so slabs should have many, and must have
  /// at least these halves of one. The second applies where two axes share the lanes.
  int subtrees_per_slab = 128;
  int min_half_subtrees = 3;
  int min_shared_half_subtrees = 12;
  int min_subtrees_per_axis = 128;  ///< The subtree at each end of an axis is folded again.

  /// The width of a block. Its first lines are read again at its end, so slabs under `short_slab`
  /// get narrow blocks that stay in cache.
  std::int64_t line_bytes = 4 * kib;
  std::int64_t short_line_bytes = 2 * kib;
  int short_slab = 1024;
  std::int64_t prefetch_bytes = 32 * kib;
  std::int64_t parts_per_thread = 8;
  int min_part_subtrees = 8;
  int bytes_per_cycle = 4;  ///< What one core folds, which sets the number of threads.
};
inline constexpr SkewedColumnsPolicy skew_policy{};

/// layout/input_transpose.cpp.
struct InputTransposePolicy {
  std::int64_t band_bytes = 16 * kib;  ///< What is transposed at once, while the next is fetched.
  int min_gain = 4;  ///< A layout that is not transposed needs runs this many times as long.
  /// Plain tiles do well if the slabs that make a run of `plain_run_bytes` fit one of `plain_tile`.
  int plain_run_bytes = 256;
  int plain_tile = 8192;

  // Long pieces have less overhead, but what they overhang is read twice.
  std::int64_t min_piece = 1024;
  std::int64_t max_piece = 8192;
  int short_slab = 2048;       ///< Below this, the buffer sets the piece, and not the slab.
  int pieces_per_buffer = 16;  ///< For short slabs.
  int pieces_per_slab = 16;    ///< For long ones.
  int panels_per_buffer = 4;   ///< Of a piece from each slab along the densest axis.
  int min_row_pieces = 4;
  int pieces_per_part = 16;  ///< Of each slab, in what a thread takes at once.
  std::int64_t max_panel_slabs = 1024;

  /// Source lines that are a multiple of this apart would evict one another from the first-level
  /// cache. They are first copied as they lie, as is a source with one element in every few.
  std::int64_t colliding_stride = 8 * cache_line;
  int max_picked_stride = 4;
};
inline constexpr InputTransposePolicy panel_policy{};

/// layout/output_transpose.cpp.
struct OutputTransposePolicy {
  int long_run_bytes = 256;  ///< Results with runs this long are stored directly.
  /// So are fewer results than this, or results with so many bytes of traffic for each.
  std::int64_t min_stores = 8 * kib;
  std::int64_t bytes_per_store = 4 * kib;

  /// The threads' buffers share the task's bytes over the divisor, within the two bounds.
  int buffer_divisor = 50;
  std::int64_t min_buffer_bytes = 128 * kib;
  std::int64_t max_buffer_bytes = 256 * kib;
  int unbuffered_rows = 2048;

  std::int64_t min_run_bytes = 16;  ///< Of results, in the smallest macro-tile that is tried.
  int input_run_ratio = 16;  ///< A macro-tile's runs of input are so much longer than of results.
  int unbuffered_input_run_ratio = 4;
};
inline constexpr OutputTransposePolicy output_policy{};

/// layout/strided_copy.cpp.
struct CopyPolicy {
  int min_matrix = 64;      ///< A smaller one does not repay a call of the kernel.
  int min_short_lines = 8;  ///< So many that lie end to end are copied in the destination's order.

  /// To beat the copy kernel, each move of a shuffle must copy so many single elements, or so many
  /// lines of up to `short_line_bytes`.
  std::int64_t elements_per_move = 6;
  int lines_per_move = 3;
  int short_line_bytes = 8;
  /// The copy kernel transposes in vectors if lines have so many bytes, or so many lie end to end.
  /// Up to `small_matrix`, a call costs as much as the transposing, so a shuffle may still win.
  int transposed_line_bytes = 16;
  int transposed_lines = 32;
  int small_matrix = 256;
  int max_picked_stride = 4;  ///< It also picks one element in up to so many.
  int min_shuffled = 512;     ///< A smaller copy does not repay finding its shuffle.

  int band_bytes = 4096;  ///< Of an uncached destination, fetched while the band before is copied.
  /// An axis supplies the prefetcher's streams if it has enough indices, and the other axes have
  /// few enough for its queue.
  int min_streams = 8;
  int max_queued = 16;
};
inline constexpr CopyPolicy copy_policy{};

/// The files of tile/.
struct TileCodePolicy {
  int min_chosen_line =
      256;  ///< In shorter lines, a select for each element beats a call for each line.
  int worth_keeping = 16;  ///< A value of fewer cycles for each packet is computed again instead.
  std::int64_t colliding_stride = 16 * cache_line;  ///< Such lines of a buffer are padded.

  /// A result is written past the caches if it is this large, and would not stay in them anyway
  /// because it and the input together are larger than the second.
  std::int64_t min_streamed_bytes = 4 * mib;
  std::int64_t cache_bytes = 32 * mib;
  std::int64_t min_streamed_row_bytes = 3 * cache_line;  ///< For rows that are padded in a tile.

  int prefetched_divisor = 16;   ///< An operand under this part of the main one is not prefetched.
  int states_per_thread = 2048;  ///< When pieces are merged.
  /// So many positions of a row that may be settled are tried before threads share it.
  std::int64_t trial_positions = 2048;
  std::int64_t max_cleared_rows = 2 * packet;  ///< Up to here, unused lanes are much of a block.
};
inline constexpr TileCodePolicy code_policy{};

/// Roughly the cycles that a step takes on a packet of 4-byte elements.
struct CostPolicy {
  int simple = 3;
  int fold = 5;
  int exp = 16;
  int divide = 24;  ///< And square root.
  int log = 36;     ///< And tanh.
  int strided_copy = 6;
  int link = 2;        ///< Of a chain, which keeps its value in registers.
  int slow_link = 16;  ///< An exponential or a division.
};
inline constexpr CostPolicy cost_policy{};

}  // namespace treefold::cpu
