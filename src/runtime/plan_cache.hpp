// Remembers each thread's recent plans, so that a repeated call costs one look-up and no lock.
#pragma once

#include <string>
#include <unordered_map>

#include "treefold/plan.hpp"

namespace treefold::runtime {

/// Changes at each `forget_plans`.
unsigned plan_epoch();

class PlanCache {
 public:
  static PlanCache& of_this_thread();

  /// The plan of an equal call, or null. It is valid until the next use of the cache.
  const Plan* find(Reduction op, const TensorView& x, const ReduceOptions& options);

  /// Remembers the plan of a call that `find` missed.
  void add(Reduction op, const TensorView& x, const ReduceOptions& options, const Plan& plan);

 private:
  std::unordered_map<std::string, Plan> plans_;
  std::string key_;  ///< Reused, so that a look-up allocates nothing.
  unsigned epoch_ = 0;
};

}  // namespace treefold::runtime
