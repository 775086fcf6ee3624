// How the GPU kernel divides a task among threads. It is plain data, apart from the kernel.
//
// Rows are taken in *groups* of `width` neighbours, whose states a thread keeps side by side. The
// positions of a group are divided level by level:
//
//   row     [ piece | piece | ...   ]  `pieces`, whose states a second launch merges
//   piece   [ worker | worker | ... ]  `workers` in each of `cluster` blocks, which join their
//                                      states in shared memory
//   worker  [ chunk | chunk | ...   ]  `steps`, which its `lanes` threads fold one after another
//   chunk   [ pack | pack | ...     ]  `loads` in each lane, all in flight at once
//   pack    `depth` positions of each of the group's rows: what one thread loads at once
//
// A block works on one piece of each of `groups_per_block` groups. Wherever a row holds more than
// one of a level, that level is an aligned power of two of positions, and so a subtree of the
// canonical tree. That is why no knob can change a result.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "backend/gpu/schedule/slabs.hpp"
#include "core/integers.hpp"
#include "graph/fold_task.hpp"
#include "treefold/strategy.hpp"

namespace treefold::gpu {

inline constexpr int word_bytes = 4;     ///< Of a register.
inline constexpr int vector_bytes = 16;  ///< Of the widest load.
inline constexpr int max_lanes = 32;     ///< The widest plane that the kernel can use.

/// What neighbouring threads read. Loads are fast only if those are neighbours in memory, so each
/// kind of layout has its own mapping. slabs.hpp defines the terms of the last three.
enum class Mapping : std::uint8_t {
  Rows,           ///< Neighbouring threads take neighbouring packs of one row.
  ShortRows,      ///< A thread's one pack is all of its rows.
  StagedRows,     ///< The same, read through a copy of the block's rows in shared memory.
  Columns,        ///< Neighbouring threads take neighbouring rows.
  NarrowColumns,  ///< As `Rows`, for a few interleaved rows that share each pack.
  Transposed,     ///< Neighbouring threads take pieces of one row that are neighbours in memory.
  Gathered,       ///< As `Rows`, once a block has put its piece in order in shared memory.
  Skewed,         ///< The same, for one piece from each of several neighbouring slabs.
};

/// For results that are transposed against the input. Neighbouring threads then take a 2D tile of
/// groups: `width` along the last kept axis, where the input is dense, by `height` along `axis`,
/// where the results are. Loads and stores then both use whole sectors.
struct GroupTile {
  int axis = 0;
  int width = 1;
  int height = 1;
};

struct Schedule {
  Mapping mapping = Mapping::Rows;
  int width = 1;
  int depth = 1;
  bool row_major = false;  ///< In a pack, positions vary first; otherwise rows do.
  int lanes = 1;
  int loads = 1;
  int groups_per_block = 1;
  int workers = 1;
  int cluster = 1;
  std::int64_t steps = 1;
  std::int64_t pieces = 1;
  GroupTile tile{};
  bool repeats_packs = false;  ///< Loads past a row's end are not skipped, but read its last pack.
  /// A row is one chunk, which has just the loads that it needs. They need be no power of two.
  bool is_fitted = false;
  int plane = 0;       ///< The threads that may store together through an outbox, or 0 if none may.
  int rows_ahead = 0;  ///< A block prefetches the row that comes so many after its own, unless 0.
  int resident_blocks = 1;  ///< How many blocks the compiler should leave registers for.

  // For a two-way task; see kernels/column_sums.cl.
  int sums = 0;         ///< The last outputs, which are summed down the columns.
  int turn_levels = 0;  ///< A block takes 2 to this power times its groups, one turn after another.

  /// The shared memory in which a block joins its turns.
  int counter_bytes() const {
    return turn_levels * sums * workers * static_cast<int>(chunk_positions()) * word_bytes;
  }

  int threads() const { return lanes * groups_per_block * workers; }
  std::int64_t chunk_positions() const { return std::int64_t{depth} * loads * lanes; }
  std::int64_t piece_positions() const { return chunk_positions() * steps * workers * cluster; }

  /// How many tiles of groups lie along each kept axis. A group never crosses the end of the last
  /// axis: the last one there moves back, and overlaps the one before.
  Dims tiles(const graph::Layout& layout) const;
  std::int64_t groups(const graph::Layout& layout) const {
    return element_count(tiles(layout)) * tile.width * tile.height;
  }
  /// The blocks that it takes to give every group one piece.
  std::int64_t group_blocks(const graph::Layout& layout) const {
    return ceil_div(groups(layout), groups_per_block << turn_levels);
  }
  std::int64_t blocks(const graph::Layout& layout) const;

  /// A transposed row's pieces are dealt out in the order of memory, by reading the number of a
  /// piece of work as digits. These are the digits' radices, the fastest first: the leading axis,
  /// the inner slabs of a slab, the pieces of an inner slab, and the axes before the leading one.
  /// For `Mapping::Skewed` they are the blocks of slabs, and the pieces of a slab.
  std::array<std::int64_t, 4> piece_digits(const graph::Layout& layout) const;

  /// The radix of the fastest digit in the block number of a split row: its pieces or, for columns,
  /// its `group_blocks`. For `Mapping::Transposed` it is the digit after the leading axis: the
  /// groups, if they come next in memory.
  std::int64_t inner_work(const graph::Layout& layout) const;

  bool is_gathered() const { return mapping == Mapping::Gathered || mapping == Mapping::Skewed; }

  /// Whether a pack may cross the end of a line.
  bool straddles(const graph::Layout& layout) const {
    return layout.reduced.size() > 1 && (layout.reduced.back() | layout.first) % depth != 0;
  }

  /// Whether what a thread loads at once may be longer than a line. It is no longer than a sheet.
  bool spans_lines(const graph::Layout& layout) const;

  ReduceStrategy strategy() const {
    return {.use_planes = lanes > 1, .shared = workers * cluster * pieces > 1};
  }
};

/// The mapping's name and the knobs, on one line.
std::string to_string(const Schedule& schedule);

}  // namespace treefold::gpu
