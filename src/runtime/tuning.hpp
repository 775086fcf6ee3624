#pragma once

#include "runtime/prepared_task.hpp"
#include "tune/tuner.hpp"

namespace treefold::runtime {

/// The process's one tuner.
tune::Tuner& tuner();

/// They refer to `task`, which must have something to write.
tune::Candidates candidates_for(const plan::Task& task, const Placement& placement);

}  // namespace treefold::runtime
