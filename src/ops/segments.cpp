#include "ops/segments.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "ops/checks.hpp"

namespace treefold::ops {
namespace {

int divided_axis(const Call& call) { return std::countr_zero(call.reduced.to_ulong()); }

void check_segments(const Segments& segments, std::int64_t length) {
  const TensorView& index = segments.index;
  const bool by_ids = segments.form == Segments::Form::Ids;
  const std::string_view name = by_ids ? "ids" : "offsets";
  byte_range(index);
  if (index.rank() != 1) {
    fail(ErrorKind::InvalidArgument, "`{}` must have one axis, not the shape {}", name,
         to_string(index.shape));
  }
  if (!by_ids && index.size() == 0) {
    fail(ErrorKind::InvalidArgument, "`offsets` is empty; give one more than there are segments");
  }
  // NumPy makes floats of an empty list.
  if (!is_integer(index.dtype) && index.size() > 0) {
    fail(ErrorKind::InvalidType, "`{}` must be integers, not {}; cast it", name,
         to_string(index.dtype));
  }
  if (segments.count < 0) {
    fail(ErrorKind::InvalidArgument, "`segments` must be at least 0, not {}", segments.count);
  }
  if (segments.count == std::numeric_limits<std::int64_t>::max()) {
    fail(ErrorKind::InvalidArgument, "`segments` is too large: 64 bits cannot count its offsets");
  }
  if (by_ids && index.size() != length) {
    fail(ErrorKind::InvalidArgument, "there are {} `ids`, but the axis has {} elements",
         index.size(), length);
  }
  if (!by_ids && index.size() - 1 != segments.count) {
    fail(ErrorKind::InvalidArgument, "{} `offsets` make {} segments, but `segments` is {}",
         index.size(), index.size() - 1, segments.count);
  }
}

}  // namespace

Call check_one_pass(Reduction op, const TensorView& x, const ReduceOptions& options,
                    std::optional<std::int64_t> longest) {
  if (!is_decomposed(op) || keeps_shape(op) || std::ranges::count(op_info(op).parameters, "ids")) {
    fail(ErrorKind::InvalidArgument,
         "only reductions that take one pass are offered, such as sum, var or argmax");
  }
  check_options(op_info(op), x.dtype, options);
  if (options.keepdims) fail(ErrorKind::InvalidArgument, "`keepdims` does not apply");
  if (options.exact) {
    fail(ErrorKind::InvalidArgument, "`exact` is not offered; call {} on each part", to_string(op));
  }

  Call call{.op = op};
  bind_inputs(call, x, options);
  const Sources sources = add_sources(call.graph, x.dtype, options);
  const std::int64_t length = longest.value_or(reduced_length(call.shape, call.reduced));
  for (const graph::Value value :
       decompose(call.graph, op, sources, options, std::max<std::int64_t>(length, 1))) {
    call.graph.output(value);
    call.results.push_back({call.graph[value].type, {}});
  }
  call.graph = call.graph.pruned();
  if (call.graph.rounds() != 1) {
    fail(ErrorKind::InvalidArgument,
         "this call takes {} passes over its elements, and only those of one pass are offered",
         call.graph.rounds());
  }
  return call;
}

Call check_segment_call(Reduction op, const TensorView& x, const Segments& segments,
                        const ReduceOptions& options) try {
  ReduceOptions along_axis = options;
  if (!options.axes.list()) along_axis.axes = 0;
  Call call = check_one_pass(op, x, along_axis);
  if (call.reduced.count() != 1) {
    fail(ErrorKind::InvalidAxis, "segments divide one axis, not {}", call.reduced.count());
  }
  const int axis = divided_axis(call);
  check_segments(segments, call.shape[axis]);
  call.inputs.push_back(segments.index);
  for (TensorSpec& result : call.results) {
    result.shape = call.shape;
    result.shape[axis] = segments.count;
    result.bytes();
  }
  if (!options.out.empty()) check_out(call.results, options.out);
  return call;
} catch (const Error& error) {
  fail(error.kind(), "segment_reduce of {}: {}", to_string(op), error.what());
}

graph::SegmentTask make_segment_task(const Call& call, graph::Grouping grouping,
                                     std::int64_t segments, std::span<const TensorView> out) {
  std::vector<TensorView> operands;
  for (const TensorView& input : std::span(call.inputs).first(call.inputs.size() - 1)) {
    operands.push_back(input.broadcast_to(call.shape));
  }
  for (std::size_t i = 0; i < call.results.size(); ++i) {
    const auto& [type, shape] = call.results[i];
    operands.push_back(out.empty() ? TensorView::contiguous(nullptr, type, shape) : out[i]);
  }
  graph::TaskOperand index{call.inputs.back(), 0, alignment_of(call.inputs.back().data)};
  index.view.data = nullptr;
  return {.graph = call.graph,
          .grouping = grouping,
          .index = index,
          .segments = segments,
          .layout = graph::make_segment_layout(std::move(operands), divided_axis(call))};
}

}  // namespace treefold::ops

namespace treefold {

std::vector<TensorSpec> infer_segment_results(Reduction op, const TensorView& x,
                                              const Segments& segments,
                                              const ReduceOptions& options) {
  return ops::check_segment_call(op, x, segments, options).results;
}

}  // namespace treefold
