// The text and the parameters of the two kernels of exact sums. Both are called "exact_sum".
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backend/gpu/exact/schedule.hpp"

namespace treefold::gpu::exact {

struct KernelCall {
  std::string source;  ///< What follows the prelude.
  std::vector<std::int64_t> parameters;
  Launch launch;
};

/// The task's operand that has each of the roles in rows.cl, or -1.
std::array<int, 4> operands_by_role(const graph::ExactSumTask& task);

/// With several pieces, the task must write states, and have room for a row's side by side.
KernelCall call_of(const graph::ExactSumTask& task, const TermsSchedule& schedule);
KernelCall call_of(const graph::ExactSumTask& task, const StatesSchedule& schedule);

}  // namespace treefold::gpu::exact
