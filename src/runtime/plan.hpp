#pragma once

#include <memory>

#include "ops/call.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/steps.hpp"

struct treefold::Plan::Impl : runtime::Steps {
  using Steps::Steps;
};

namespace treefold::runtime {

/// Ends a key with all of a call that its plan depends on.
void add_call(PlanKey& key, Reduction op, const TensorView& x, const ReduceOptions& options);

/// Throws unless the call's inputs and `out` are on one device.
void check_devices(const ops::Call& call, const ReduceOptions& options);

/// What `prepare` makes, or finds in the cache.
std::shared_ptr<const Steps> steps_of_call(Reduction op, const TensorView& x,
                                           const ReduceOptions& options);

}  // namespace treefold::runtime
