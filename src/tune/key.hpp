#pragma once

#include <string_view>

#include "plan/task.hpp"
#include "treefold/tuning.hpp"

namespace treefold::tune {

TuneKey make_key(const plan::Task& task, std::string_view op, int threads);

}  // namespace treefold::tune
