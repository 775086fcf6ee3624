// An exact sum is one launch, or two if rows are cut into pieces whose states must be merged.
#include "backend/gpu/exact/exact_sum.hpp"

#include "backend/gpu/codegen/prelude.hpp"
#include "backend/gpu/exact/source.hpp"
#include "core/memory.hpp"

namespace treefold::gpu {
namespace exact {
namespace {

struct Launches {
  std::vector<KernelCall> calls;
  backend::Schedule schedule;
  std::int64_t workspace_bytes = 0;
};

/// The workspace, which holds the states of each row's pieces side by side.
graph::Operand workspace_operand(const graph::ExactSumTask& task, std::int64_t pieces) {
  const Dims& kept = task.layout.kept;
  const std::int64_t state_bytes = task.spec.format().state_bytes();
  graph::Operand states{.kept_strides = kept, .reduced_strides = {state_bytes}};
  std::int64_t stride = pieces * state_bytes;
  for (int axis = kept.size() - 1; axis >= 0; stride *= kept[axis--]) {
    states.kept_strides[axis] = stride;
  }
  return states;
}

Launches plan_launches(const Driver& driver, const graph::ExactSumTask& task,
                       const backend::TuningConfig& config) {
  if (task.spec.reads_states) {
    return {{call_of(task, schedule_states(driver, task))},
            {.strategy = {.shared = true}, .description = "exact merge"}};
  }
  const TermsSchedule terms = schedule_terms(driver, task, config);
  Launches launches{.schedule = {.strategy = {.shared = terms.workers() > 1},
                                 .description = to_string(terms),
                                 .launches = terms.pieces > 1 ? 2 : 1}};
  if (config.strategy && config.strategy->use_planes) {
    launches.schedule.notes.emplace_back("planes go unused: exact sums meet in shared memory");
  }
  if (terms.pieces == 1) {
    launches.calls = {call_of(task, terms)};
    return launches;
  }

  graph::ExactSumTask first = task;
  first.spec.result.reset();
  first.layout.operands.back() = workspace_operand(task, terms.pieces);
  graph::ExactSumTask second = task;
  second.spec.reads_states = true;
  second.layout.length = terms.pieces;
  second.layout.operands = {first.layout.operands.back(), task.layout.operands.back()};

  launches.calls = {call_of(first, terms), call_of(second, schedule_states(driver, second))};
  launches.calls[1].launch.overlaps_previous = driver.capabilities().overlaps_launches;
  launches.workspace_bytes = task.layout.rows * terms.pieces * task.spec.format().state_bytes();
  return launches;
}

class Executable final : public backend::Executable {
 public:
  Executable(Driver& driver, const graph::ExactSumTask& task, const backend::TuningConfig& config)
      : prelude_(prelude(driver.info(), driver.capabilities())),
        launches_(plan_launches(driver, task, config)),
        reads_states_(task.spec.reads_states),
        by_role_(operands_by_role(task)) {
    for (const graph::Operand& operand : task.layout.operands) offsets_.push_back(operand.offset);
    kernels_ = compile_all(driver, prelude_, sources(), "exact_sum");
  }

  backend::Schedule schedule() const override { return launches_.schedule; }
  std::size_t workspace_bytes() const override { return launches_.workspace_bytes; }

  std::string source() const override { return listing(prelude_, sources()); }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    const auto at = [&](int role) {
      const int operand = by_role_[role];
      return operand < 0 ? nullptr : advance(operands[operand], offsets_[operand]);
    };
    const auto launch = [&](std::size_t index, std::span<void* const> pointers) {
      const KernelCall& call = launches_.calls[index];
      kernels_[index]->launch(call.launch, pointers, std::as_bytes(std::span(call.parameters)),
                              stream);
    };
    if (reads_states_) return launch(0, std::array{at(0), at(3)});
    if (kernels_.size() == 1) return launch(0, std::array{at(0), at(1), at(2), at(3)});
    launch(0, std::array{at(0), at(1), at(2), workspace});
    launch(1, std::array{workspace, at(3)});
  }

 private:
  std::vector<std::string> sources() const {
    std::vector<std::string> texts;
    for (const KernelCall& call : launches_.calls) texts.push_back(call.source);
    return texts;
  }

  std::string prelude_;
  Launches launches_;
  bool reads_states_;
  std::array<int, 4> by_role_;
  std::vector<std::int64_t> offsets_;
  std::vector<std::shared_ptr<const Kernel>> kernels_;
};

}  // namespace
}  // namespace exact

std::optional<backend::Schedule> schedule_task(const Driver& driver,
                                               const graph::ExactSumTask& task,
                                               const backend::TuningConfig& config) {
  return exact::plan_launches(driver, task, config).schedule;
}

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::ExactSumTask& task,
                                                  const backend::TuningConfig& config) {
  return std::make_unique<exact::Executable>(driver, task, config);
}

}  // namespace treefold::gpu
