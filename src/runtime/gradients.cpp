// Runs backward passes. Each is a plan of several steps, cached like that of any call.
#include <algorithm>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "ops/backward_pass.hpp"
#include "runtime/devices.hpp"
#include "runtime/plan.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/segments.hpp"
#include "runtime/transfer.hpp"
#include "treefold/gradient.hpp"

namespace treefold {
namespace {

using ops::for_each_backward_input;

bool reads_input(Reduction op, const ReduceOptions& options, const Backward& backward) {
  const GradientInfo info = gradient_info(op).value_or(GradientInfo{});
  return info.reads_input || options.skip_nan || (info.reads_results && backward.results.empty());
}

std::shared_ptr<const runtime::Steps> plan_backward(Reduction op, const TensorView& x,
                                                    const ReduceOptions& options,
                                                    const Backward& backward) {
  ops::BackwardPass pass(op, x, options, backward);
  std::vector<TensorView> inputs;
  for_each_backward_input(x, options, backward, [&](const TensorView& view) {
    inputs.push_back(view);
    if (view.device == x.device || options.device) return;
    fail(ErrorKind::InvalidArgument,
         "gradients of {}: tensors are on both {} and {}; move them to one device", to_string(op),
         to_string(x.device), to_string(view.device));
  });
  if (!reads_input(op, options, backward)) inputs[0].shape = {0};  // It then needs no address.

  runtime::ExecutionOptions execution = runtime::execution_of(options, x.device);
  execution.op = "gradient";
  pass.differentiate([&](const graph::Task& task) {
    const backend::Backend& backend = runtime::backend_for(execution.device);
    return backend.schedule(task, {.strategy = options.strategy}).has_value();
  });
  auto steps =
      std::make_shared<runtime::Steps>(execution.device, inputs, pass.gradients(),
                                       runtime::Steps::Alignment::Any, pass.temporary_bytes());
  for (const ops::BackwardPass::Step& step : pass.steps()) {
    std::vector<runtime::Address> addresses;
    for (const TensorView& operand : step.operands) {
      const auto [buffer, offset] = ops::BackwardPass::place_of(operand);
      const bool is_input = buffer < std::ssize(inputs);
      const auto misalignment =
          is_input ? std::bit_cast<std::intptr_t>(inputs[buffer].data) % max_alignment : 0;
      addresses.push_back({buffer, offset - misalignment});
    }
    execution.tune = step.is_tunable ? options.tune : TuneMode::Off;
    steps->add({step.task, execution}, std::move(addresses));
  }
  return steps;
}

/// The steps write dense and aligned gradients, while they may still read any input.
bool can_write_out(const TensorView& x, const ReduceOptions& options, const Backward& backward) {
  return std::ranges::all_of(options.out, [&](const TensorView& out) {
    bool fits = out.is_contiguous() && alignment_of(out.data) == max_alignment &&
                out.device == options.device.value_or(x.device);
    for_each_backward_input(x, options, backward,
                            [&](const TensorView& input) { fits &= !may_overlap(input, out); });
    return fits;
  });
}

/// All inputs that are read lie on the device that runs the pass. The gradients go to `home`.
std::vector<Tensor> run_backward(Reduction op, const TensorView& x, const ReduceOptions& options,
                                 const Backward& backward, Device home,
                                 const Allocator& allocator) {
  const auto write_key = [&](runtime::PlanKey& key) {
    key.add(runtime::PlanOf::Gradients);
    key.add(backward.incoming.size());
    for (const auto& incoming : backward.incoming) key.add(incoming);
    key.add(backward.results.size());
    for (const TensorView& result : backward.results) key.add(result);
    key.add(backward.segments.has_value());
    if (const auto& segments = backward.segments) {
      key.add(segments->form);
      key.add(segments->index);
      key.add(segments->count);
    }
    key.add(backward.wrt.size());
    for (const std::string_view name : backward.wrt) {
      key.add(name.size());
      for (const char letter : name) key.add(letter);
    }
    runtime::add_call(key, op, x, options);
  };
  const auto steps = runtime::PlanCache::of_this_thread().get(
      write_key, [&] { return plan_backward(op, x, options, backward); });
  std::vector<const void*> inputs;
  for_each_backward_input(x, options, backward,
                          [&](const TensorView& view) { inputs.push_back(view.data); });
  return allocate_and_run(*steps, inputs,
                          {home, allocator, options.out, !can_write_out(x, options, backward)},
                          options.stream);
}

}  // namespace

std::vector<Tensor> gradients(Reduction op, const TensorView& x, const ReduceOptions& options,
                              const Backward& backward, const Allocator& allocator) {
  // Not every formula folds the segments, and a gather takes a faulty index for no segment.
  if (backward.segments && backward.segments->index.device.kind == DeviceKind::Cpu) {
    ReduceOptions forward = options;
    forward.out.clear();
    runtime::check_index_on_host(op, x, *backward.segments, forward);
  }
  if (!options.device) return run_backward(op, x, options, backward, x.device, allocator);

  // A wrong call fails before any data moves.
  const ops::BackwardPass checked(op, x, options, backward);
  TensorView x_there = x;
  ReduceOptions options_there = options;
  Backward backward_there = backward;
  std::vector<Tensor> copies;
  for_each_backward_input(x_there, options_there, backward_there, [&](TensorView& view) {
    if (&view == &x_there && !reads_input(op, options, backward)) return;
    view = copies.emplace_back(runtime::bring_to(view, *options.device, options.stream));
  });
  return run_backward(op, x_there, options_there, backward_there, x.device, allocator);
}

}  // namespace treefold
