#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "plan/program_steps.hpp"
#include "runtime/prepared_task.hpp"

namespace treefold::runtime {

/// Performs the all-reduce of a statement, from a dense partial into a dense result.
using AllReducer = std::function<void(int statement, const void* partial, void* result)>;

/// A program whose every step is scheduled and compiled.
class PreparedProgram {
 public:
  PreparedProgram(plan::ProgramSteps steps, const Placement& placement);

  /// The tensors between steps, then scratch memory for whichever step needs the most.
  std::size_t workspace_bytes() const { return scratch_offset_ + scratch_bytes_; }

  /// Whether any step's preparation is provisional.
  bool is_provisional() const { return provisional_; }

  /// Launches only. The pointers are aligned as they were planned, and `workspace` to 16 bytes.
  void run(std::span<const void* const> inputs, std::span<void* const> outputs, void* workspace,
           Stream stream, const AllReducer& all_reduce) const;

 private:
  using Matmul = std::shared_ptr<const backend::Executable>;

  struct Step {
    std::variant<PreparedTask, Matmul, plan::AllReduceTask> work;
    std::vector<plan::Address> operands;
  };

  decltype(Step::work) prepare(const plan::Step& step, const Placement& placement);

  std::vector<Step> steps_;
  std::size_t scratch_offset_;
  std::size_t scratch_bytes_ = 0;
  bool provisional_ = false;
};

}  // namespace treefold::runtime
