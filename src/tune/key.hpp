#pragma once

#include <string_view>

#include "graph/task_info.hpp"
#include "treefold/tuning.hpp"

namespace treefold::tune {

/// The class of calls that share one tuning with this task. `threads` is 0 except on the CPU.
TuneKey make_key(const graph::TaskInfo& task, std::string_view op, int threads);

}  // namespace treefold::tune
