// How a scan is divided among threads. As in a fold, rows are taken in *groups* of neighbours, and
// a group's positions are cut into aligned powers of two, level by level:
//
//   row      [ tile | tile | ...     ]    a block each; totals go through the workspace
//   tile     [ worker | worker | ... ]    totals go through shared memory
//   worker   [ step | step | ...     ]    totals stay in registers
//   step     [ pack | pack | ...     ]    a lane each; totals go through shuffles
//   pack     a few positions of one row, or one position of a few rows
//
// The groups that share a block are a *set*. A thread keeps all its packs in registers, as states.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "backend/gpu/driver.hpp"
#include "graph/scan_task.hpp"

namespace treefold::gpu::scan {

struct Schedule {
  bool is_columns = false;  ///< Neighbouring threads take neighbouring groups, not positions.
  int width = 1;            ///< Rows in a group.
  int depth = 1;            ///< Positions in a pack. It or `width` is 1.
  int lanes = 1;
  int steps = 1;
  int workers = 1;
  int groups = 1;  ///< That a block's threads take side by side.
  int batch = 1;   ///< Groups that each thread takes. Above 1 only if a worker holds a whole row.
  int resident_blocks = 1;  ///< That the compiler must leave room for on one compute unit.
  std::int64_t sets = 1;
  std::int64_t tiles = 1;  ///< In a row.

  int pack() const { return width * depth; }
  /// The threads that share a group. It is the radix of the look-back.
  int slots() const { return lanes * workers; }
  int threads() const { return slots() * groups; }
  /// The digits of the last tile's number in that radix.
  int digits() const;
};

/// Nothing if the config does not fit the device.
std::optional<Schedule> choose_schedule(const graph::ScanTask& task, const Driver& driver,
                                        const backend::TuningConfig& config);

/// Whether each of an operand's packs of `count` elements is one aligned vector.
bool has_vectors(const graph::ScanTask& task, int operand, bool is_columns, int count);

std::string to_string(const Schedule& schedule);

}  // namespace treefold::gpu::scan
