// The launches of a task of segments, in their order:
//
//   with ids       three for each pass of the sort, and a search for the offsets
//   with a table   those that copy it to the workspace
//   always         a search for where each block's work starts, and the fold of the pieces
//                  a merge for each factor of `merge_fan_in` in the pieces that a segment can have
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backend/gpu/driver.hpp"
#include "backend/gpu/segments/shape.hpp"

namespace treefold::gpu::segments {

struct Pointer {
  static constexpr int workspace = -1;

  int operand;  ///< Among those that the task runs with.
  std::int64_t offset;
};

struct Step {
  std::size_t source;
  Launch launch;
  std::vector<Pointer> pointers;
  std::vector<std::int64_t> parameters;
  /// If not negative, the parameters are a count, and then so many words of the table from here.
  std::int64_t table_word = -1;
};

struct Launches {
  Shape shape;
  std::vector<std::string> sources;
  std::vector<Step> steps;
  std::int64_t workspace_bytes = 0;
};

Launches plan_launches(const graph::SegmentTask& task, const Capabilities& capabilities);

}  // namespace treefold::gpu::segments
