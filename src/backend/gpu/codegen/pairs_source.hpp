#pragma once

#include <string>

#include "backend/gpu/schedule/launch_spec.hpp"

namespace treefold::gpu {

/// `fold_words(round, pack, state)`, which folds a whole pack without taking it apart and returns
/// whether it could. It can where a round only finds the extremum of 16-bit floats, and the device
/// compares those two at a time.
std::string fold_words_source(const LaunchSpec& spec);

}  // namespace treefold::gpu
