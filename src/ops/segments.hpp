// Checks the calls that run one op on many rows of different lengths.
#pragma once

#include "graph/segment_task.hpp"
#include "ops/call.hpp"
#include "treefold/segments.hpp"

namespace treefold::ops {

/// Binds an op that takes one pass and gives one result for each row, and writes its graph for rows
/// that are not empty. `longest` bounds their length, if `options.axes` does not. The results are
/// given no shape.
Call check_one_pass(Reduction op, const TensorView& x, const ReduceOptions& options,
                    std::optional<std::int64_t> longest = {});

/// The call's last input is the index. Throws, with the cause, if the call is wrong in any way but
/// for the index's values.
Call check_segment_call(Reduction op, const TensorView& x, const Segments& segments,
                        const ReduceOptions& options);

/// The task that writes to `out`, or else to dense and aligned results. It has yet to be given its
/// `empty_results`.
graph::SegmentTask make_segment_task(const Call& call, graph::Grouping grouping,
                                     std::int64_t segments, std::span<const TensorView> out);

}  // namespace treefold::ops
