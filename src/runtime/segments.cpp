// `segment_reduce`: prepares its plan, gives it memory, and moves tensors that are elsewhere.
#include "runtime/segments.hpp"

#include <cstring>

#include "core/fail.hpp"
#include "graph/host_index.hpp"
#include "ops/segments.hpp"
#include "runtime/plan.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/transfer.hpp"
#include "treefold/reduce.hpp"

namespace treefold {

std::vector<std::uint64_t> runtime::results_of_nothing(Reduction op, DType type,
                                                       const ReduceOptions& options,
                                                       std::int64_t skipped) {
  const std::uint64_t zero = 0;
  const TensorView x = TensorView::contiguous(&zero, type, {skipped});
  ReduceOptions on_host = options;
  on_host.axes = {};
  on_host.where.reset();
  if (skipped > 0) on_host.where = TensorView::contiguous(&zero, DType::Bool, {skipped});
  if (options.other) on_host.other = x;
  on_host.out.clear();
  on_host.strategy.reset();
  on_host.device.reset();
  on_host.tune = TuneMode::Off;

  std::vector<std::uint64_t> results;
  for (const Tensor& result : reduce(op, x, on_host)) {
    std::memcpy(&results.emplace_back(), result.data(), size_of(result.dtype()));
  }
  return results;
}

runtime::PreparedTask runtime::prepare_segment_task(graph::SegmentTask task,
                                                    ExecutionOptions execution) {
  execution.tune = TuneMode::Off;
  return {std::move(task), execution};
}

void runtime::check_index_on_host(Reduction op, const TensorView& x, const Segments& segments,
                                  const ReduceOptions& options) {
  const ops::Call call = ops::check_segment_call(op, x, segments, options);
  const TensorView& view = segments.index;
  if (view.device.kind != DeviceKind::Cpu || view.data == nullptr) return;
  const graph::HostIndex index(view);
  if (segments.form == Segments::Form::Ids) return index.check_ids(0, view.size(), segments.count);
  index.check_offsets(0, view.size(), reduced_length(call.shape, call.reduced));
}

namespace {

std::shared_ptr<const Plan::Impl> make_segment_plan(Reduction op, const TensorView& x,
                                                    const Segments& segments,
                                                    const ReduceOptions& options) {
  const ops::Call call = ops::check_segment_call(op, x, segments, options);
  if (!options.device) runtime::check_devices(call, options);
  const bool by_ids = segments.form == Segments::Form::Ids;
  graph::SegmentTask task = ops::make_segment_task(
      call, by_ids ? graph::Grouping::Ids : graph::Grouping::Offsets, segments.count, options.out);
  task.empty_results = runtime::results_of_nothing(op, x.dtype, options, /*skipped=*/1);

  const runtime::ExecutionOptions execution = runtime::execution_of(options, x.device);
  auto plan = std::make_shared<Plan::Impl>(execution.device, call.inputs, call.results,
                                           runtime::Steps::Alignment::Any);
  plan->add(runtime::prepare_segment_task(std::move(task), execution));
  return plan;
}

std::shared_ptr<const runtime::Steps> segment_steps(Reduction op, const TensorView& x,
                                                    const Segments& segments,
                                                    const ReduceOptions& options) {
  const auto write_key = [&](runtime::PlanKey& key) {
    key.add(runtime::PlanOf::Segments);
    key.add(segments.form);
    key.add(segments.index);
    key.add(segments.count);
    runtime::add_call(key, op, x, options);
  };
  return runtime::PlanCache::of_this_thread().get(
      write_key, [&] { return make_segment_plan(op, x, segments, options); });
}

std::vector<Tensor> run_segments(Reduction op, const TensorView& x, const Segments& segments,
                                 const ReduceOptions& options,
                                 const runtime::Destination& destination) {
  const auto steps = segment_steps(op, x, segments, options);
  std::vector<const void*> inputs{x.data};
  for_each_tensor_option(options, [&](const OptionInfo& /*option*/, const TensorView& view) {
    inputs.push_back(view.data);
  });
  inputs.push_back(segments.index.data);
  return allocate_and_run(*steps, inputs, destination, options.stream);
}

}  // namespace

Plan prepare_segments(Reduction op, const TensorView& x, const Segments& segments,
                      const ReduceOptions& options) {
  return Plan(std::static_pointer_cast<const Plan::Impl>(segment_steps(op, x, segments, options)));
}

std::vector<Tensor> segment_reduce(Reduction op, const TensorView& x, const Segments& segments,
                                   const ReduceOptions& options, const Allocator& allocator) {
  const bool may_launch_nothing = segments.count == 0 || x.size() == 0;
  const bool copies = needs_copies(x, options) || needs_copies(segments.index, options);
  // The CPU's kernels check an index as they read it, but they may not get to read this one.
  if (copies || may_launch_nothing) runtime::check_index_on_host(op, x, segments, options);
  if (!copies) return run_segments(op, x, segments, options, {x.device, allocator, options.out});

  const Device device = options.device.value_or(x.device);
  std::vector<Tensor> moved;
  const auto bring = [&](const TensorView& view) -> TensorView {
    return moved.emplace_back(runtime::bring_to(view, device, options.stream));
  };
  ReduceOptions there = options;
  there.out.clear();
  for_each_tensor_option(
      there, [&](const OptionInfo& /*option*/, TensorView& view) { view = bring(view); });
  return run_segments(op, bring(x), {segments.form, bring(segments.index), segments.count}, there,
                      {x.device, allocator, options.out, !options.out.empty()});
}

}  // namespace treefold
