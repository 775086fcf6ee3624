#pragma once

#include <memory>

#include "runtime/steps.hpp"

namespace treefold::runtime {

class PlanKey;

/// Ends a key with all of a call that its plan depends on.
void add_call(PlanKey& key, Reduction op, const TensorView& x, const ReduceOptions& options);

/// What `prepare` makes, or finds in the cache.
std::shared_ptr<const Steps> steps_of_call(Reduction op, const TensorView& x,
                                           const ReduceOptions& options);

}  // namespace treefold::runtime
