// Compiles the steps of a program.
#include "ops/checks.hpp"
#include "program/parallel/all_reduce.hpp"
#include "program/program_impl.hpp"
#include "program/steps.hpp"
#include "runtime/devices.hpp"
#include "runtime/plan_cache.hpp"

namespace treefold {

struct ProgramPlan::Impl : runtime::Steps {
  using Steps::Steps;

  std::optional<program::Fingerprint> fingerprint;  ///< Set if there are all-reduces.
};

namespace {

Device choose_device(std::span<const TensorView> inputs, const ProgramOptions& options) {
  if (options.device || inputs.empty()) return options.device.value_or(Device{});
  for (const TensorView& input : inputs) {
    if (input.device == inputs[0].device) continue;
    fail(ErrorKind::InvalidArgument, "inputs are on both {} and {}; move them, or name a device",
         to_string(inputs[0].device), to_string(input.device));
  }
  return inputs[0].device;
}

runtime::CollectiveStep all_reduce_step(const AllReduceStatement& statement, Device device) {
  return {[statement](const Group* group) { program::check_group(statement, group); },
          [statement, device](std::span<void* const> operands, Stream stream, Group& group) {
            program::all_reduce(statement, group, operands[0], operands[1], device, stream);
          }};
}

std::shared_ptr<const ProgramPlan::Impl> make_plan(const Program::Impl& program,
                                                   std::span<const TensorView> inputs,
                                                   const ProgramOptions& options) {
  ops::check_threads(options.threads);
  const auto execution = runtime::execution_of(options, choose_device(inputs, options));
  runtime::backend_for(execution.device);
  program::ProgramSteps planned = program::plan_steps(program.module, inputs, options.fuse);
  std::vector<TensorSpec> results;
  for (const NamedSpec& output : program.outputs) results.push_back(output.spec);
  auto plan = std::make_shared<ProgramPlan::Impl>(execution.device, inputs, std::move(results),
                                                  runtime::Steps::Alignment::AsPrepared,
                                                  planned.workspace_bytes);

  const auto all_reduces = program::all_reduces_of(program.module);
  if (!all_reduces.empty()) plan->fingerprint = program.fingerprint();
  for (program::Step& step : planned.steps) {
    if (const auto* task = std::get_if<graph::Task>(&step.task)) {
      plan->add(runtime::PreparedTask(*task, execution), std::move(step.operands));
    } else {
      const int statement = std::get<program::AllReduceTask>(step.task).statement;
      plan->add(all_reduce_step(all_reduces.at(statement), execution.device),
                std::move(step.operands));
    }
  }
  return plan;
}

}  // namespace

std::shared_ptr<const runtime::Steps> steps_of_program(const Program::Impl& program,
                                                       std::span<const TensorView> inputs,
                                                       const ProgramOptions& options) {
  const auto write_key = [&](runtime::PlanKey& key) {
    key.add(runtime::PlanOf::Program);
    key.add(program.id);
    key.add(options.fuse);
    for_each_execution_option(
        options, [&](const OptionInfo& /*option*/, const auto& field) { key.add(field); });
    for (const TensorView& input : inputs) key.add(input);
  };
  return runtime::PlanCache::of_this_thread().get(
      write_key, [&] { return make_plan(program, inputs, options); });
}

ProgramPlan Program::prepare(const NamedViews& inputs, const ProgramOptions& options) const {
  return ProgramPlan(std::static_pointer_cast<const ProgramPlan::Impl>(
      steps_of_program(*impl_, ordered_inputs(*this, inputs), options)));
}

Device ProgramPlan::device() const { return impl_->device(); }
std::size_t ProgramPlan::workspace_bytes() const { return impl_->workspace_bytes(); }

void ProgramPlan::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                      void* workspace, Stream stream, Group* group) const {
  const auto launch = [&] { impl_->run(inputs, outputs, workspace, stream, group); };
  if (group == nullptr || !impl_->fingerprint) return launch();
  const auto check = [&] {
    impl_->check(inputs, outputs, workspace, group);
    return *impl_->fingerprint;
  };
  program::run_together(*group, stream, check, launch);
}

}  // namespace treefold
