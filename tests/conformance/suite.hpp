// Runs problems on every test device, in every way that the time allows. docs/testing.md lists the
// environment variables that it reads.
#pragma once

#include <cstdint>
#include <vector>

#include "problem.hpp"

namespace treefold::test {

enum class Coverage : std::uint8_t {
  Smoke,   ///< Samples on every device, for slow checkers.
  Sample,  ///< Everything on the CPU, and samples where each kernel must be compiled.
  Full,
};

Coverage coverage();

struct Sweep {
  int samples = 8;            ///< How many trials a device runs when it is sampled.
  bool covers_pairs = false;  ///< Its sample instead has every pair of op, type and schedule.
  bool all_tactics = false;   ///< Tries the tuner's candidates, rather than the strategies.
  /// If set, GPUs with planes run only the heuristic's choice, whose description must match this.
  const char* gpu_schedule = nullptr;
};

/// Adds a failure to the running test for each trial that goes wrong, and goes on.
void check(const std::vector<Problem>& problems, const Sweep& sweep);

inline void check(const std::vector<Case>& cases, const Sweep& sweep) {
  check(make_problems(cases), sweep);
}

}  // namespace treefold::test
