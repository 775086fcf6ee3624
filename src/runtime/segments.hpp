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

/// Checks a call of `segment_reduce`, and the values of its index if that is in host memory.
void check_index_on_host(Reduction op, const TensorView& x, const Segments& segments,
                         const ReduceOptions& options);

PreparedTask prepare_segment_task(graph::SegmentTask task, ExecutionOptions execution);

}  // namespace treefold::runtime
