// `ReduceOps`, the public view of the tuner's candidates for one call.
#include <ostream>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "core/once_map.hpp"
#include "ops/call.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/tuning.hpp"
#include "tune/scratch.hpp"

namespace treefold {

struct ReduceOps::Impl {
  Impl(Reduction op, const TensorView& input, const ReduceOptions& options)
      : call(ops::check_call(op, input, options)),
        out(options.out),
        execution{.device = options.device.value_or(input.device),
                  .stream = options.stream,
                  .threads = options.threads,
                  .op = to_string(op)},
        task(ops::make_task(call, options)),
        candidates(tunable_candidates(options)) {}

  tune::Candidates tunable_candidates(const ReduceOptions& options) const {
    const auto refuse = [&](std::string_view reason) {
      fail(ErrorKind::InvalidArgument, "{}: there is nothing to tune: {}", execution.op, reason);
    };
    if (options.strategy) refuse("the strategy is forced");
    if (task.info().operands.empty()) refuse("the result is empty");
    tune::Candidates all = runtime::candidates_for(task, execution);
    if (!all.has_choice()) refuse("it has one schedule");
    return all;
  }

  void check_index(std::size_t index) const {
    if (index < candidates.size()) return;
    fail(ErrorKind::InvalidArgument, "{}: there is no candidate {}; use 0 to {}", execution.op,
         index, candidates.size() - 1);
  }

  backend::TuningConfig legal_config(std::size_t index, const graph::Task& target) const {
    const backend::TuningConfig config = candidates.config(index);
    if (candidates.backend().schedule(target, config)) return config;
    fail(ErrorKind::InvalidArgument, "{}: candidate {} cannot run on this device and input",
         execution.op, index);
  }

  void check_real_tensors() const {
    std::vector<TensorView> views = call.inputs;
    views.insert(views.end(), out.begin(), out.end());
    for (std::size_t i = 0; i < views.size(); ++i) {
      if (views[i].device != execution.device ||
          (views[i].data == nullptr && views[i].size() > 0)) {
        fail(ErrorKind::InvalidArgument, "{}: tensor {} has no memory on {}; copy it there",
             execution.op, i, to_string(execution.device));
      }
      for (std::size_t j = 0; i >= call.inputs.size() && j < i; ++j) {
        if (!may_overlap(views[i], views[j])) continue;
        fail(ErrorKind::InvalidArgument, "{}: a candidate cannot write over another of its tensors",
             execution.op);
      }
    }
  }

  std::vector<Tensor> run(const runtime::PreparedTask& prepared) const {
    runtime::Steps steps(execution.device, call.inputs, call.results,
                         runtime::Steps::Alignment::Any);
    steps.add(prepared);
    std::vector<const void*> inputs;
    for (const TensorView& input : call.inputs) inputs.push_back(input.data);
    return allocate_and_run(steps, inputs, {execution.device, Allocator{}, out}, execution.stream);
  }

  ops::Call call;
  std::vector<TensorView> out;
  runtime::ExecutionOptions execution;
  graph::Task task;
  tune::Candidates candidates;
};

ReduceOps::ReduceOps(Reduction op, const TensorView& input, const ReduceOptions& options)
    : impl_(std::make_shared<Impl>(op, input, options)) {}

ReduceOps::ReduceOps(Reduction op, const TensorView& input, const TensorView& output,
                     const Axes& axes)
    : ReduceOps(op, input,
                {.axes = axes, .keepdims = output.rank() == input.rank(), .out = {output}}) {}

TuneKey ReduceOps::key() const { return impl_->candidates.key(); }

std::vector<Autotunable> ReduceOps::autotunables() const {
  const tune::Candidates& candidates = impl_->candidates;
  const auto scratch =
      std::make_shared<tune::Scratch>(candidates.backend(), impl_->task, impl_->execution.stream);
  const auto compiled = std::make_shared<OnceMap<std::unique_ptr<backend::Executable>>>();
  std::vector<Autotunable> all;
  for (const TuneTrial& trial : candidates.trials(key())) {
    const auto run = [impl = impl_, scratch, compiled, index = all.size()] {
      return scratch->run(*compiled->get(std::to_string(index), [&] {
        return impl->candidates.backend().compile(scratch->task(),
                                                  impl->legal_config(index, scratch->task()));
      }));
    };
    all.push_back({trial.name, trial.schedule, run});
  }
  return all;
}

bool ReduceOps::should_run(const TuneKey& key, std::size_t index) const {
  impl_->check_index(index);
  return impl_->candidates.trials(key)[index].outcome == TuneOutcome::Untried;
}

Autotunable ReduceOps::fastest(std::size_t index) const {
  impl_->check_index(index);
  impl_->check_real_tensors();
  const runtime::PreparedTask prepared(impl_->task, impl_->execution.device,
                                       impl_->legal_config(index, impl_->task));
  const TuneTrial trial = impl_->candidates.trials(key())[index];
  return {trial.name, trial.schedule, [impl = impl_, prepared] { return impl->run(prepared); }};
}

std::string ReduceOps::compute_checksum() const {
  return impl_->candidates.blank_record().checksum;
}

TuneReport ReduceOps::tune(const TuneOptions& options) const {
  TuneReport report = runtime::tuner().tune(impl_->candidates, impl_->execution.stream, options);
  if (options.store) runtime::forget_plans();
  return report;
}

std::ostream& operator<<(std::ostream& out, const ReduceOps& ops) {
  return out << "ReduceOps(" << to_string(ops.key()) << "; " << ops.impl_->candidates.size()
             << " candidates on " << to_string(ops.impl_->execution.device) << ")";
}

}  // namespace treefold
