#pragma once

#include <cstdint>
#include <vector>

#include "plan/task.hpp"

namespace treefold::tune {

/// A stand-in for a task: the same graph, order of axes and alignment, in bounded memory.
struct ScratchLayout {
  plan::Task task;

  /// One for each operand. Its `data` is an offset into a buffer of `bytes` that is aligned to 16.
  std::vector<TensorView> views;
  std::vector<std::int64_t> bytes;
};

/// Closes wide gaps between elements, then halves axes until the operands, with the outputs counted
/// twice, fit in `max_bytes`, and the domain has no more elements than that.
ScratchLayout make_scratch_layout(const plan::Task& task, std::int64_t max_bytes);

}  // namespace treefold::tune
