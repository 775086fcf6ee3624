// Orders the rows of a task whose result is transposed against its input.
#pragma once

#include <cstdint>

#include "plan/task.hpp"

namespace treefold::cpu {

/// If a large result is densest along another kept axis than the main input, this cuts both axes
/// and moves a short part of each to the end, so that one block of rows uses whole cache lines of
/// both. Returns the rows of such a block, or 0 if the layout stays as it was.
std::int64_t interleave_rows(plan::Task& task);

}  // namespace treefold::cpu
