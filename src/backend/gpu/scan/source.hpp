// Writes the source of a scan's kernels: macros for the schedule, functions for the graph, and the
// fixed text of this folder. scan.cl is the best place to start reading that.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "backend/gpu/scan/schedule.hpp"

namespace treefold::gpu::scan {

/// What a launch does. look_back.cl explains why OpenCL needs more than one.
enum class Job : std::uint8_t {
  Clear,          ///< Zeroes the workspace.
  Scan,           ///< Scans tiles, and reads any totals that earlier launches have published.
  ScanAndWait,    ///< Scans tiles, publishes their totals, and waits for those of others.
  PublishTiles,   ///< Publishes the totals of tiles.
  PublishDigits,  ///< Joins published totals into those of the next digit.
};

inline constexpr std::string_view scan_entry = "treefold_scan";
inline constexpr int clearing_threads = 256;

std::string job_source(const graph::ScanTask& task, const Schedule& schedule, Job job);

/// All the fixed text, for the back end's checksum.
std::string kernel_templates();

}  // namespace treefold::gpu::scan
