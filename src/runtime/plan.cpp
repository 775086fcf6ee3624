// `Plan`: one call, checked and compiled into a list of one step.
#include "runtime/plan.hpp"

#include "core/fail.hpp"
#include "ops/call.hpp"
#include "ops/given_options.hpp"
#include "runtime/plan_cache.hpp"

namespace treefold {

void runtime::check_devices(const ops::Call& call, const ReduceOptions& options) {
  const Device device = call.inputs[0].device;
  for (const auto* views : {&call.inputs, &options.out}) {
    for (const TensorView& view : *views) {
      if (view.device == device) continue;
      fail(ErrorKind::InvalidArgument, "{}: tensors are on both {} and {}; move them to one device",
           to_string(call.op), to_string(device), to_string(view.device));
    }
  }
}

namespace {

std::shared_ptr<const Plan::Impl> make_plan(Reduction op, const TensorView& x,
                                            const ReduceOptions& options) {
  const ops::Call call = ops::check_call(op, x, options);
  if (!options.device) runtime::check_devices(call, options);
  runtime::ExecutionOptions execution = runtime::execution_of(options, x.device);
  execution.op = to_string(op);
  auto plan = std::make_shared<Plan::Impl>(execution.device, call.inputs, call.results,
                                           runtime::Steps::Alignment::Any);
  plan->add({ops::make_task(call, options), execution});
  return plan;
}

}  // namespace

// Inlined whole, the table of options comes down to a test of each field.
[[gnu::flatten]] void runtime::add_call(PlanKey& key, Reduction op, const TensorView& x,
                                        const ReduceOptions& options) {
  key.add(op);
  key.add(x);
  for_each_execution_option(
      options, [&](const OptionInfo& /*option*/, const auto& field) { key.add(field); });
  key.add(options.out.size());
  for (const TensorView& out : options.out) key.add(out);
  // Most calls give few options. The address of a name is a shorter label than its letters.
  ops::for_each_given_option(options, [&](const OptionInfo& option, const auto& value) {
    key.add(option.name.data());
    key.add(value);
  });
}

std::shared_ptr<const runtime::Steps> runtime::steps_of_call(Reduction op, const TensorView& x,
                                                             const ReduceOptions& options) {
  const auto write_key = [&](PlanKey& key) {
    key.add(PlanOf::Call);
    add_call(key, op, x, options);
  };
  return PlanCache::of_this_thread().get(write_key, [&] { return make_plan(op, x, options); });
}

Plan prepare(Reduction op, const TensorView& x, const ReduceOptions& options) {
  return Plan(std::static_pointer_cast<const Plan::Impl>(runtime::steps_of_call(op, x, options)));
}

Device Plan::device() const { return impl_->device(); }
std::span<const TensorSpec> Plan::results() const { return impl_->results(); }
std::size_t Plan::workspace_bytes() const { return impl_->workspace_bytes(); }
Explanation Plan::explain() const { return impl_->task(0).explain(); }

void Plan::run(std::span<const void* const> inputs, std::span<void* const> results, void* workspace,
               Stream stream) const {
  impl_->run(inputs, results, workspace, stream, nullptr);
}

}  // namespace treefold
