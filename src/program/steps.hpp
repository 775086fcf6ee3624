// A program as a sequence of tasks over its inputs, its outputs and one workspace.
#pragma once

#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "program/module.hpp"
#include "runtime/steps.hpp"

namespace treefold::program {

/// Its operands are the dense partial and the dense result.
struct AllReduceTask {
  int statement = 0;
};

using runtime::Address;

struct Step {
  std::variant<graph::Task, AllReduceTask> task;
  std::vector<Address> operands;  ///< What it reads, then what it writes.
  std::vector<int> statements;    ///< Empty for a copy.
  std::vector<ValueId> reads;     ///< One for each operand that it reads.
  std::vector<ValueId> writes;    ///< A copy reads and writes the same value.
};

struct ProgramSteps {
  std::vector<Step> steps;
  std::int64_t workspace_bytes = 0;  ///< For the tensors that pass between steps.
};

/// Throws if the sum overflows.
std::int64_t add_bytes(std::int64_t a, std::int64_t b);

/// `inputs` give strides, byte order and alignment. Outputs are dense and aligned. Slices and
/// reshapes are views where strides allow, and workspace is reused after a tensor's last use.
ProgramSteps plan_steps(const Module& module, std::span<const TensorView> inputs, bool fuse);

}  // namespace treefold::program
