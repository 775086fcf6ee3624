#pragma once

#include <cstdint>
#include <vector>

#include "graph/task.hpp"

namespace treefold::tune {

/// A stand-in for a task: the same computation, order of axes and alignment, in bounded memory.
struct ScratchLayout {
  graph::Task task;
  graph::TaskInfo info;  ///< Of `task`.

  /// One for each operand. Its `data` is an offset into a buffer of `bytes` that is aligned to 16.
  std::vector<TensorView> views;
  std::vector<std::int64_t> bytes;
};

/// Closes wide gaps between elements, then halves axes until the operands, with the outputs counted
/// twice, fit in `max_bytes`, and the domain has at most `elements_per_byte` for each of those.
ScratchLayout make_scratch_layout(const graph::Task& task, std::int64_t max_bytes,
                                  std::int64_t elements_per_byte = 1);

/// The bytes that a task must read and write, each once.
std::int64_t bytes_moved(const graph::TaskInfo& task);

}  // namespace treefold::tune
