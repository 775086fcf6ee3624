#include <ostream>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "core/once_map.hpp"
#include "plan/call.hpp"
#include "runtime/tuning.hpp"
#include "tune/scratch.hpp"

namespace treefold {
namespace {

plan::Task tunable_task(const plan::Call& call, const ReduceOptions& options) {
  const auto refuse = [&](std::string_view reason) {
    fail(ErrorKind::InvalidArgument, "{}: there is nothing to tune: {}", to_string(call.op),
         reason);
  };
  if (call.op == Reduction::TopK) refuse("it has one schedule");
  if (options.strategy) refuse("the strategy is forced");
  auto task = std::get<plan::Task>(plan::make_task(call, options));
  if (task.layout.kind == plan::LayoutClass::Empty) refuse("the result is empty");
  return task;
}

}  // namespace

struct ReduceOps::Impl {
  Impl(Reduction op, const TensorView& input, const ReduceOptions& options)
      : call(plan::check_call(op, input, options)),
        out(options.out),
        placement{.device = options.device.value_or(input.device),
                  .stream = options.stream,
                  .threads = options.threads,
                  .op = to_string(op)},
        task(tunable_task(call, options)),
        candidates(runtime::candidates_for(task, placement)) {}

  void check_index(std::size_t index) const {
    if (index < candidates.size()) return;
    fail(ErrorKind::InvalidArgument, "{}: there is no candidate {}; use 0 to {}", placement.op,
         index, candidates.size() - 1);
  }

  backend::Tactic legal_tactic(std::size_t index, const plan::Task& target) const {
    const backend::Tactic tactic = candidates.tactic(index);
    if (candidates.backend().schedule(target, tactic)) return tactic;
    fail(ErrorKind::InvalidArgument, "{}: candidate {} cannot run on this device and input",
         placement.op, index);
  }

  void check_real_tensors() const {
    std::vector<TensorView> views = call.inputs;
    views.insert(views.end(), out.begin(), out.end());
    for (std::size_t i = 0; i < views.size(); ++i) {
      if (views[i].device != placement.device ||
          (views[i].data == nullptr && views[i].size() > 0)) {
        fail(ErrorKind::InvalidArgument, "{}: tensor {} has no memory on {}; copy it there",
             placement.op, i, to_string(placement.device));
      }
      for (std::size_t j = 0; i >= call.inputs.size() && j < i; ++j) {
        if (!may_overlap(views[i], views[j])) continue;
        fail(ErrorKind::InvalidArgument, "{}: a candidate cannot write over another of its tensors",
             placement.op);
      }
    }
  }

  std::vector<Tensor> run(const runtime::PreparedTask& prepared) const {
    std::vector<void*> operands;
    for (const TensorView& input : call.inputs) operands.push_back(input.data);
    std::vector<Tensor> results;
    for (std::size_t i = 0; i < call.results.size(); ++i) {
      results.push_back(out.empty()
                            ? Tensor::empty(call.results[i], placement.device, placement.stream)
                            : Tensor(nullptr, out[i]));
      operands.push_back(results.back().data());
    }
    prepared.run(operands, placement.stream);
    return results;
  }

  plan::Call call;
  std::vector<TensorView> out;
  runtime::Placement placement;
  plan::Task task;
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
      std::make_shared<tune::Scratch>(candidates.backend(), impl_->task, impl_->placement.stream);
  const auto compiled = std::make_shared<OnceMap<std::unique_ptr<backend::Executable>>>();
  std::vector<Autotunable> all;
  for (const TuneTrial& trial : candidates.trials(key())) {
    const auto run = [impl = impl_, scratch, compiled, index = all.size()] {
      return scratch->run(*compiled->get(std::to_string(index), [&] {
        return impl->candidates.backend().compile(scratch->task(),
                                                  impl->legal_tactic(index, scratch->task()));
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
  const runtime::PreparedTask prepared(impl_->task, impl_->placement.device,
                                       impl_->legal_tactic(index, impl_->task));
  const TuneTrial trial = impl_->candidates.trials(key())[index];
  return {trial.name, trial.schedule, [impl = impl_, prepared] { return impl->run(prepared); }};
}

std::string ReduceOps::compute_checksum() const {
  return impl_->candidates.blank_record().checksum;
}

TuneReport ReduceOps::tune(const TuneOptions& options) const {
  TuneReport report = runtime::tuner().tune(impl_->candidates, impl_->placement.stream, options);
  if (options.store) runtime::forget_plans();
  return report;
}

std::ostream& operator<<(std::ostream& out, const ReduceOps& ops) {
  return out << "ReduceOps(" << to_string(ops.key()) << "; " << ops.impl_->candidates.size()
             << " candidates on " << to_string(ops.impl_->placement.device) << ")";
}

}  // namespace treefold
