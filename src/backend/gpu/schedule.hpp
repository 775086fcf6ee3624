// How the GPU kernel divides a task among threads. It is plain data, apart from the kernel.
//
//   pack     what a thread loads at once: `width` rows by `depth` positions
//   chunk    `loads` packs in each of a worker's `lanes` threads
//   run      a worker's `steps` chunks
//   team     the `workers * cluster` workers that share a group of `width` rows
//   block    `teams` teams, or one `cluster`th of a team
//   piece    what a team folds of its rows; a second launch merges the `pieces`
//
// Each of these but the block is an aligned power of two of positions wherever a row holds more
// than one of it, and so a subtree of the canonical tree. That is why no knob can change a result.
#pragma once

#include <cstdint>
#include <string>

#include "core/integers.hpp"
#include "plan/task.hpp"
#include "treefold/strategy.hpp"

namespace treefold::gpu {

enum class Shape : std::uint8_t {
  Rows,           ///< Neighbouring threads take neighbouring packs of one row.
  ShortRows,      ///< A thread's one pack is all of its rows.
  StagedRows,     ///< The same, read through a copy of the block's rows in shared memory.
  Columns,        ///< Neighbouring threads take neighbouring rows.
  NarrowColumns,  ///< As `Rows`, for a few interleaved rows that share each pack.
  Transposed,     ///< Neighbouring threads take pieces of one row that are neighbours in memory.
};

struct Schedule {
  Shape shape = Shape::Rows;
  int width = 1;
  int depth = 1;
  bool row_major = false;  ///< In a pack, positions vary first; otherwise rows do.
  int lanes = 1;
  int loads = 1;  ///< At most `lanes`, unless that is 1.
  int teams = 1;
  int workers = 1;
  int cluster = 1;
  std::int64_t steps = 1;
  std::int64_t pieces = 1;
  /// For `Shape::Transposed`: the length of the densest axis, and the pieces between its indices.
  std::int64_t dense_length = 1;
  std::int64_t stretch_pieces = 1;
  int resident_blocks = 1;  ///< How many blocks the compiler should leave registers for.

  int threads() const { return lanes * teams * workers; }
  std::int64_t chunk_positions() const { return std::int64_t{depth} * loads * lanes; }
  std::int64_t piece_positions() const { return chunk_positions() * steps * workers * cluster; }

  /// A group does not cross the end of the last kept axis: the last one there moves back instead.
  std::int64_t groups(const plan::Layout& layout) const {
    return layout.rows / layout.kept.back() * ceil_div(layout.kept.back(), width);
  }
  std::int64_t team_blocks(const plan::Layout& layout) const {
    return ceil_div(groups(layout), teams);
  }
  std::int64_t blocks(const plan::Layout& layout) const {
    if (shape == Shape::Transposed) return ceil_div(groups(layout) * pieces, teams);
    return team_blocks(layout) * pieces * cluster;
  }

  /// Whether a pack may cross the end of the last reduced axis. It then has one row, and is no
  /// longer than that axis.
  bool straddles(const plan::Layout& layout) const {
    return layout.reduced.size() > 1 && (layout.reduced.back() | layout.first) % depth != 0;
  }

  ReduceStrategy strategy() const {
    return {.use_planes = lanes > 1, .shared = workers * cluster * pieces > 1};
  }
};

/// The shape's name and the knobs, on one line.
std::string to_string(const Schedule& schedule);

}  // namespace treefold::gpu
