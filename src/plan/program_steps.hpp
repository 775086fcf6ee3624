// A program as a sequence of tasks over its inputs, its outputs and one workspace.
#pragma once

#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "ir/listing.hpp"
#include "plan/task.hpp"

namespace treefold::plan {

/// [m, k] times [k, n], none of them 0. All three operands are dense, row-major and aligned to
/// `max_alignment`, so that a library sees the same problem wherever they came from.
struct MatmulTask {
  DType type = DType::Float32;
  std::int64_t m = 0;
  std::int64_t k = 0;
  std::int64_t n = 0;
};

/// Its operands are the dense partial and the dense result.
struct AllReduceTask {
  int statement = 0;
};

/// Buffers are the program's inputs, then its outputs, then the workspace.
struct Address {
  int buffer = 0;
  std::int64_t offset = 0;
};

struct Step {
  std::variant<Task, TopKTask, MatmulTask, AllReduceTask> task;
  std::vector<Address> operands;    ///< What it reads, then what it writes.
  std::vector<int> statements;      ///< Empty for a copy.
  std::vector<ir::ValueId> reads;   ///< One for each operand that it reads.
  std::vector<ir::ValueId> writes;  ///< A copy reads and writes the same value.
};

struct ProgramSteps {
  std::vector<Step> steps;
  std::int64_t workspace_bytes = 0;  ///< For the tensors that pass between steps.
};

/// Throws if the sum overflows.
std::int64_t add_bytes(std::int64_t a, std::int64_t b);

/// `inputs` give strides, byte order and alignment. Outputs are dense and aligned. Slices and
/// reshapes are views where strides allow, and workspace is reused after a tensor's last use.
ProgramSteps plan_steps(const ir::Listing& listing, std::span<const TensorView> inputs, bool fuse);

}  // namespace treefold::plan
