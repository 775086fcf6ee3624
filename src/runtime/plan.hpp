#pragma once

#include <memory>

#include "runtime/steps.hpp"

namespace treefold::runtime {

/// What `prepare` makes, or finds in the cache.
std::shared_ptr<const Steps> steps_of_call(Reduction op, const TensorView& x,
                                           const ReduceOptions& options);

}  // namespace treefold::runtime
