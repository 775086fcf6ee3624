#pragma once

#include <string>

#include "backend/gpu/schedule/launch_spec.hpp"

namespace treefold::gpu {

/// `fold_words(round, pack, state)`, which sets those fields of a whole pack's state that can be
/// found without taking its words apart: the extremum of 16-bit floats, and whether any is not 0.
/// The compiler then drops the element-wise code for those fields.
std::string fold_words_source(const LaunchSpec& spec);

}  // namespace treefold::gpu
