// How the GPU kernel divides a task among threads. It is plain data, apart from the kernel.
//
//   pack     what a thread loads at once: `width` rows by `depth` positions
//   chunk    `loads` packs in each of a worker's `lanes` threads
//   run      a worker's `steps` chunks
//   team     the `workers * cluster` workers that share a group of `width` rows
//   block    `groups_per_block` teams, or one `cluster`th of a team
//   piece    what a team folds of its rows; a second launch merges the `pieces`
//
// Each of these but the block is an aligned power of two of positions wherever a row holds more
// than one of it, and so a subtree of the canonical tree. That is why no knob can change a result.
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

enum class Mapping : std::uint8_t {
  Rows,           ///< Neighbouring threads take neighbouring packs of one row.
  ShortRows,      ///< A thread's one pack is all of its rows.
  StagedRows,     ///< The same, read through a copy of the block's rows in shared memory.
  Columns,        ///< Neighbouring threads take neighbouring rows.
  NarrowColumns,  ///< As `Rows`, for a few interleaved rows that share each pack.
  Transposed,     ///< Neighbouring threads take pieces of one row that are neighbours in memory.
  Gathered,  ///< As `Rows`, once a block has put its transposed piece in order in shared memory.
  Skewed,    ///< The same, for pieces of neighbouring slabs, which start at different places.
};

/// Neighbouring teams take a tile of groups: `width` along the last kept axis by `height` along
/// `axis`. Where results are dense along `axis`, loads and stores then both use whole sectors.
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
  int loads = 1;  ///< At most `lanes`, unless that is 1.
  int groups_per_block = 1;
  int workers = 1;
  int cluster = 1;
  std::int64_t steps = 1;
  std::int64_t pieces = 1;
  GroupTile tile{};
  bool repeats_packs = false;  ///< Loads past a row's end are not skipped, but read its last pack.
  int resident_blocks = 1;     ///< How many blocks the compiler should leave registers for.

  int threads() const { return lanes * groups_per_block * workers; }
  std::int64_t chunk_positions() const { return std::int64_t{depth} * loads * lanes; }
  std::int64_t piece_positions() const { return chunk_positions() * steps * workers * cluster; }

  /// How many tiles lie along each kept axis. A group does not cross the end of the last axis:
  /// the last one there moves back instead.
  Dims tiles(const graph::Layout& layout) const;
  std::int64_t groups(const graph::Layout& layout) const {
    return element_count(tiles(layout)) * tile.width * tile.height;
  }
  std::int64_t group_blocks(const graph::Layout& layout) const {
    return ceil_div(groups(layout), groups_per_block);
  }
  std::int64_t blocks(const graph::Layout& layout) const;

  /// The digits that number a transposed row's work: the leading axis, the inner slabs of a
  /// slab, the pieces of one of those, and the axes before. For `Mapping::Skewed` they are blocks
  /// of slabs, and the pieces of a slab.
  std::array<std::int64_t, 4> piece_digits(const graph::Layout& layout) const;

  /// The count of what varies first among the blocks of a split row, or for `Mapping::Transposed`,
  /// next after the leading axis.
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

/// The shape's name and the knobs, on one line.
std::string to_string(const Schedule& schedule);

}  // namespace treefold::gpu
