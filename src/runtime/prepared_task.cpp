#include "runtime/prepared_task.hpp"

#include <algorithm>
#include <vector>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "core/warn.hpp"
#include "runtime/devices.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/tuning.hpp"

namespace treefold::runtime {
namespace {

/// The config that holds only what the caller asked for.
backend::TuningConfig requested(const ExecutionOptions& execution) {
  if (execution.strategy) execution.strategy->validate(backend_for(execution.device).info());
  const bool on_cpu = execution.device.kind == DeviceKind::Cpu;
  return {.strategy = execution.strategy, .threads = on_cpu ? execution.threads : 0};
}

}  // namespace

PreparedTask::PreparedTask(const graph::TaskInfo& info, Device device)
    : device_(device),
      layout_class_(info.layout_class),
      layout_(info.layout),
      dropped_(info.dropped) {
  backend_for(device);  // A missing device is an error even if there is nothing to run.
  for (const graph::TaskOperand& operand : info.operands) {
    alignments_.push_back({operand.offset, operand.alignment});
  }
}

PreparedTask::PreparedTask(const graph::Task& task, Device device,
                           const backend::TuningConfig& config)
    : PreparedTask(task.info(), device) {
  compile(task, config);
}

PreparedTask::PreparedTask(const graph::Task& task, const ExecutionOptions& execution)
    : PreparedTask(task.info(), execution.device) {
  const TuneMode mode = execution.tune ? *execution.tune : tune_mode();
  const backend::TuningConfig untuned = requested(execution);
  if (mode != TuneMode::Off && !execution.strategy && !alignments_.empty()) {
    compile_tuned(task, execution, mode);
  }
  if (!executable_) compile(task, untuned);
}

void PreparedTask::compile(const graph::Task& task, const backend::TuningConfig& config) {
  if (config.strategy) origin_ = "forced";
  if (alignments_.empty()) return;
  executable_ = backend_for(device_).compile(task, config);
  workspace_bytes_ = executable_->workspace_bytes();
}

/// Compiles nothing unless there is a winner that works.
void PreparedTask::compile_tuned(const graph::Task& task, const ExecutionOptions& execution,
                                 TuneMode mode) {
  const tune::Choice choice =
      tuner().choose(candidates_for(task, execution), mode, execution.stream);
  if (choice.was_just_tuned) forget_plans();
  provisional_ = choice.provisional;
  if (!choice.winner) return;
  try {
    compile(task, *choice.winner);
    origin_ = "tuned";
  } catch (const Error& error) {
    origin_ = "default";
    warn_once("winner", fmt::format("a tuned schedule is not used: {}", error.what()));
  }
}

void PreparedTask::check_alignment(std::span<void* const> operands) const {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (alignment_of(advance(operands[i], alignments_[i].offset)) >= alignments_[i].bytes) continue;
    fail(ErrorKind::InvalidArgument,
         "tensor {} at {} is not aligned as it was when the plan was prepared; prepare it again", i,
         operands[i]);
  }
}

void PreparedTask::run(std::span<void* const> operands, void* workspace, Stream stream) const {
  if (!executable_) return;
  std::vector<void*> remaining;
  if (!dropped_.empty()) {
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (std::ranges::count(dropped_, i) == 0) remaining.push_back(operands[i]);
    }
    operands = remaining;
  }
  if (device_.kind != DeviceKind::Cpu) check_alignment(operands);
  executable_->run(operands, workspace, stream);
}

void PreparedTask::run(std::span<void* const> operands, Stream stream) const {
  std::shared_ptr<void> workspace;
  if (workspace_bytes_ > 0)
    workspace = backend_for(device_).memory().allocate(workspace_bytes_, stream);
  run(operands, workspace.get(), stream);
}

Explanation PreparedTask::explain() const {
  Explanation explanation{.layout_class = std::string(layout_class_),
                          .layout = layout_,
                          .schedule = "none",
                          .origin = std::string(origin_),
                          .workspace_bytes = workspace_bytes_};
  if (!executable_) return explanation;
  backend::Schedule schedule = executable_->schedule();
  explanation.strategy = schedule.strategy;
  explanation.schedule = std::move(schedule.description);
  explanation.notes = std::move(schedule.notes);
  explanation.launches = schedule.launches;
  explanation.source = executable_->source();
  return explanation;
}

void run_graph(const graph::Graph& graph, const Dims& shape, AxisSet reduced,
               std::span<const TensorView> operands, const ExecutionOptions& execution,
               std::optional<graph::Window> window) {
  std::vector<void*> pointers;
  for (const TensorView& view : operands) pointers.push_back(view.data);
  PreparedTask(graph::make_fold_task(graph, shape, reduced, operands, window), execution)
      .run(pointers, execution.stream);
}

}  // namespace treefold::runtime
