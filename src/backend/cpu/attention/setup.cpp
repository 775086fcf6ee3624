#include "backend/cpu/attention/setup.hpp"

#include "core/memory.hpp"

namespace treefold::cpu::attention {

Setup::Setup(const graph::AttentionTask& attention, const Tiling& chosen, const InstructionSet& isa)
    : task(attention),
      tiling(chosen),
      products(task.is_narrow() ? group_kernels(isa, task.type()) : fma_kernels(isa, task.type())),
      rows(row_kernels(isa, task.type())),
      score_factor(task.score_factor()),
      copy(isa.copy(size_of(task.accumulator()))) {
  for (const Role role : task.roles()) {
    const graph::HeadsOperand& operand = *task[role];
    const bool writes = task.is_output(role);
    const DType working = operand.type == DType::Bool ? DType::Bool : task.accumulator();
    movers[static_cast<int>(role)].emplace(writes ? working : operand.type,
                                           writes ? operand.type : working, operand.byte_swapped,
                                           isa);
  }
}

Matrix Run::matrix(Role role, std::int64_t batch, std::int64_t head) const {
  const int index = static_cast<int>(role);
  const graph::HeadsOperand& operand = *setup.task[role];
  void* const first =
      advance(data[index], batch * operand.batch_stride + head * operand.head_stride);
  return {static_cast<std::byte*>(first), operand.row_stride, operand.column_stride,
          &*setup.movers[index]};
}

}  // namespace treefold::cpu::attention
