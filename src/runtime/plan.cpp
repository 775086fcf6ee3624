#include "treefold/plan.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "plan/call.hpp"
#include "runtime/call_inputs.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/prepared_task.hpp"

namespace treefold {

struct Plan::Impl {
  runtime::PreparedTask task;
  std::vector<TensorSpec> results;
  std::vector<bool> has_elements;  ///< For each input, then each result.
};

namespace {

void check_devices(Reduction op, const TensorView& x, const ReduceOptions& options) {
  const auto check = [&](const TensorView& view) {
    if (view.device == x.device) return;
    fail(ErrorKind::InvalidArgument, "{}: tensors are on both {} and {}; move them to one device",
         to_string(op), to_string(x.device), to_string(view.device));
  };
  runtime::for_each_input(x, options, check);
  for (const TensorView& out : options.out) check(out);
}

std::shared_ptr<const Plan::Impl> make_plan(Reduction op, const TensorView& x,
                                            const ReduceOptions& options) {
  plan::Call call = plan::check_call(op, x, options);
  if (!options.device) check_devices(op, x, options);
  const runtime::Placement placement{options.device.value_or(x.device),
                                     options.stream,
                                     options.strategy,
                                     options.threads,
                                     options.tune,
                                     to_string(op)};
  std::vector<bool> has_elements;
  for (const TensorView& input : call.inputs) has_elements.push_back(input.size() > 0);
  for (const TensorSpec& result : call.results) has_elements.push_back(result.bytes() > 0);
  runtime::PreparedTask task =
      std::visit([&](const auto& made) { return runtime::PreparedTask(made, placement); },
                 plan::make_task(call, options));
  return std::make_shared<Plan::Impl>(
      Plan::Impl{std::move(task), std::move(call.results), std::move(has_elements)});
}

}  // namespace

Device Plan::device() const { return impl_->task.device(); }
std::span<const TensorSpec> Plan::results() const { return impl_->results; }
std::size_t Plan::workspace_bytes() const { return impl_->task.workspace_bytes(); }
Explanation Plan::explain() const { return impl_->task.explain(); }

void Plan::run(std::span<const void* const> inputs, std::span<void* const> results, void* workspace,
               Stream stream) const {
  const std::size_t count = impl_->has_elements.size();
  if (results.size() != impl_->results.size() || inputs.size() + results.size() != count) {
    fail(ErrorKind::InvalidArgument, "the plan takes {} inputs and {} results, not {} and {}",
         count - impl_->results.size(), impl_->results.size(), inputs.size(), results.size());
  }
  std::array<void*, runtime::max_call_inputs + runtime::max_call_results> operands{};
  for (std::size_t i = 0; i < count; ++i) {
    operands[i] = i < inputs.size() ? const_cast<void*>(inputs[i]) : results[i - inputs.size()];
    if (operands[i] == nullptr && impl_->has_elements[i]) {
      fail(ErrorKind::InvalidArgument, "tensor {} has elements, but its address is null", i);
    }
  }
  impl_->task.run(std::span(operands).first(count), workspace, stream);
}

Plan prepare(Reduction op, const TensorView& x, const ReduceOptions& options) {
  runtime::PlanCache& cache = runtime::PlanCache::of_this_thread();
  if (const Plan* known = cache.find(op, x, options)) return *known;
  const auto impl = make_plan(op, x, options);
  Plan plan(impl);
  if (!impl->task.is_provisional()) cache.add(op, x, options, plan);
  return plan;
}

}  // namespace treefold
