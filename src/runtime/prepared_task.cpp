#include "runtime/prepared_task.hpp"

#include <algorithm>
#include <vector>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "core/warn.hpp"
#include "runtime/backends.hpp"
#include "runtime/tuning.hpp"

namespace treefold::runtime {
namespace {

/// The tactic that holds only what the caller asked for.
backend::Tactic requested(const Placement& placement) {
  if (placement.strategy) placement.strategy->validate(backend_for(placement.device).info());
  const bool on_cpu = placement.device.kind == DeviceKind::Cpu;
  return {.strategy = placement.strategy, .threads = on_cpu ? placement.threads : 0};
}

template <typename Task>
std::shared_ptr<const backend::Executable> compile(const Task& task, Device device,
                                                   const backend::Tactic& tactic) {
  backend::Backend& backend = backend_for(device);
  if (task.layout.kind == plan::LayoutClass::Empty) return nullptr;
  return backend.compile(task, tactic);
}

void check_alignment(const plan::Layout& layout, std::span<void* const> operands) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const plan::Operand& operand = layout.operands[i];
    if (alignment_of(advance(operands[i], operand.offset)) >= operand.alignment) continue;
    fail(ErrorKind::InvalidArgument,
         "tensor {} at {} is not aligned as it was when the plan was prepared; prepare it again", i,
         operands[i]);
  }
}

}  // namespace

PreparedTask::PreparedTask(const plan::Task& task, const Placement& placement)
    : PreparedTask(choose(task, placement)) {}

PreparedTask PreparedTask::choose(const plan::Task& task, const Placement& placement) {
  const TuneMode mode = placement.tune ? *placement.tune : tune_mode();
  const backend::Tactic untuned = requested(placement);
  if (mode == TuneMode::Off || placement.strategy || task.layout.kind == plan::LayoutClass::Empty) {
    return {task, placement.device, untuned};
  }
  const tune::Choice choice =
      tuner().choose(candidates_for(task, placement), mode, placement.stream);
  if (choice.is_new) forget_plans();
  if (choice.winner) {
    try {
      PreparedTask tuned(task, placement.device, *choice.winner);
      tuned.origin_ = "tuned";
      return tuned;
    } catch (const Error& error) {
      warn_once("winner", fmt::format("a tuned schedule is not used: {}", error.what()));
    }
  }
  PreparedTask prepared(task, placement.device, untuned);
  prepared.provisional_ = choice.provisional;
  return prepared;
}

PreparedTask::PreparedTask(const plan::Task& task, Device device, const backend::Tactic& tactic)
    : device_(device),
      layout_(std::make_shared<plan::Layout>(task.layout)),
      executable_(compile(task, device, tactic)),
      workspace_bytes_(executable_ ? executable_->workspace_bytes() : 0),
      origin_(tactic.strategy ? "forced" : "default") {}

PreparedTask::PreparedTask(const plan::TopKTask& task, const Placement& placement)
    : device_(placement.device),
      layout_(std::make_shared<plan::Layout>(task.layout)),
      executable_(compile(task, device_, requested(placement))),
      workspace_bytes_(executable_ ? executable_->workspace_bytes() : 0) {}

void PreparedTask::run(std::span<void* const> operands, void* workspace, Stream stream) const {
  if (!executable_) return;
  std::vector<void*> remaining;
  if (!layout_->dropped.empty()) {
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (std::ranges::count(layout_->dropped, i) == 0) remaining.push_back(operands[i]);
    }
    operands = remaining;
  }
  if (device_.kind != DeviceKind::Cpu) check_alignment(*layout_, operands);
  if (workspace_bytes_ > 0 && (workspace == nullptr || alignment_of(workspace) < max_alignment)) {
    fail(ErrorKind::InvalidArgument, "the plan needs a workspace of {} bytes aligned to {}, not {}",
         workspace_bytes_, max_alignment, workspace);
  }
  executable_->run(operands, workspace, stream);
}

void PreparedTask::run(std::span<void* const> operands, Stream stream) const {
  std::shared_ptr<void> workspace;
  if (workspace_bytes_ > 0)
    workspace = backend_for(device_).memory().allocate(workspace_bytes_, stream);
  run(operands, workspace.get(), stream);
}

Explanation PreparedTask::explain() const {
  Explanation explanation{.layout_class = std::string(to_string(layout_->kind)),
                          .layout = to_string(*layout_),
                          .schedule = "none",
                          .origin = origin_,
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

void run_graph(const plan::Graph& graph, const Dims& shape, AxisSet reduced,
               std::span<const TensorView> operands, const Placement& placement,
               std::optional<plan::Window> window) {
  std::vector<void*> pointers;
  for (const TensorView& view : operands) pointers.push_back(view.data);
  PreparedTask(plan::make_task(graph, shape, reduced, operands, window), placement)
      .run(pointers, placement.stream);
}

}  // namespace treefold::runtime
