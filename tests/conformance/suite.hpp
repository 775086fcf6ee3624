// Runs problems on every test device, in every way that the time allows. docs/internals/testing.md
// lists the environment variables that it reads.
#pragma once

#include <vector>

#include "problem.hpp"

namespace treefold::test {

struct Sweep {
  int samples = 8;           ///< How many trials a device runs when it is sampled.
  bool covers_ops = false;   ///< Its sample is instead one of those in cover.hpp.
  bool all_configs = false;  ///< Tries the tuner's candidates, rather than the strategies.
  /// If set, GPUs with planes run only the heuristic's choice, whose description must match this.
  const char* gpu_schedule = nullptr;
};

/// Adds a failure to the running test for each trial that goes wrong, and goes on. A device with no
/// trial is a failure too.
void check(const std::vector<Problem>& problems, const Sweep& sweep);

void check(const std::vector<Case>& cases, const Sweep& sweep);

}  // namespace treefold::test
