// What `segment_reduce` and `reduce_many` share.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/segment_task.hpp"
#include "runtime/prepared_task.hpp"

namespace treefold::runtime {

/// The bits of the op's results for a row of `skipped` elements, 0 or 1, and no others.
std::vector<std::uint64_t> results_of_nothing(Reduction op, DType type,
                                              const ReduceOptions& options, std::int64_t skipped);

PreparedTask prepare_segment_task(graph::SegmentTask task, ExecutionOptions execution);

}  // namespace treefold::runtime
