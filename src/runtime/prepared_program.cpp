#include "runtime/prepared_program.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "backend/blas/blas.hpp"
#include "core/memory.hpp"
#include "runtime/backends.hpp"

namespace treefold::runtime {
namespace {

std::unique_ptr<backend::Executable> compile_matmul(const plan::MatmulTask& task,
                                                    const Placement& placement) {
  const Device device = placement.device;
  if (device.kind == DeviceKind::Cuda) return blas::compile_cublas(task, device.index);
  if (device.kind == DeviceKind::Cpu) {
    return blas::compile_openblas(task, placement.threads > 0 ? placement.threads : num_threads());
  }
  fail(ErrorKind::Unavailable, "matmul runs on the CPU and on CUDA, not on {}", to_string(device));
}

}  // namespace

PreparedProgram::PreparedProgram(plan::ProgramSteps steps, const Placement& placement)
    : scratch_offset_(steps.workspace_bytes) {
  backend_for(placement.device);
  for (plan::Step& step : steps.steps) {
    steps_.push_back({prepare(step, placement), std::move(step.operands)});
  }
}

auto PreparedProgram::prepare(const plan::Step& step, const Placement& placement)
    -> decltype(Step::work) {
  if (const auto* all_reduce = std::get_if<plan::AllReduceTask>(&step.task)) return *all_reduce;
  if (const auto* product = std::get_if<plan::MatmulTask>(&step.task)) {
    Matmul matmul = compile_matmul(*product, placement);
    scratch_bytes_ = std::max(scratch_bytes_, matmul->workspace_bytes());
    return matmul;
  }
  const auto* graph = std::get_if<plan::Task>(&step.task);
  PreparedTask task = graph != nullptr
                          ? PreparedTask(*graph, placement)
                          : PreparedTask(std::get<plan::TopKTask>(step.task), placement);
  scratch_bytes_ = std::max(scratch_bytes_, task.workspace_bytes());
  provisional_ |= task.is_provisional();
  return task;
}

void PreparedProgram::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                          void* workspace, Stream stream, const AllReducer& all_reduce) const {
  const auto base = [&](std::size_t buffer) -> const void* {
    if (buffer < inputs.size()) return inputs[buffer];
    return buffer - inputs.size() < outputs.size() ? outputs[buffer - inputs.size()] : workspace;
  };
  void* const scratch = advance(workspace, static_cast<std::int64_t>(scratch_offset_));
  std::array<void*, plan::max_operands> pointers{};
  for (const Step& step : steps_) {
    const auto operands = std::span(pointers).first(step.operands.size());
    std::ranges::transform(step.operands, operands.begin(), [&](const plan::Address& address) {
      return advance(base(address.buffer), address.offset);
    });
    if (const auto* task = std::get_if<PreparedTask>(&step.work)) {
      task->run(operands, scratch, stream);
    } else if (const auto* matmul = std::get_if<Matmul>(&step.work)) {
      (*matmul)->run(operands, scratch, stream);
    } else {
      all_reduce(std::get<plan::AllReduceTask>(step.work).statement, operands[0], operands[1]);
    }
  }
}

}  // namespace treefold::runtime
