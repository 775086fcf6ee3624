#pragma once

#include "runtime/prepared_task.hpp"
#include "tune/tuner.hpp"

namespace treefold::runtime {

/// The process's one tuner.
tune::Tuner& tuner();

/// The tuner's candidates for `task`, which must outlive them and have something to write.
tune::Candidates candidates_for(const graph::Task& task, const ExecutionOptions& execution);

}  // namespace treefold::runtime
