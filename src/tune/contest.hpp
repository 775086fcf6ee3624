// Picks a winner from timings. It knows no device, so tests drive it with a clock of their own.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "treefold/tuning.hpp"

namespace treefold::tune {

/// The candidates, by index. Index 0 is the default, and is ready to be timed.
struct Contestants {
  /// Called once, with the other candidates, if any of them will be needed.
  std::function<void(std::span<const std::size_t>)> compile;

  /// Runs a candidate for the first time, and says whether it gave the default's bits.
  std::function<bool(std::size_t)> agrees;

  /// One measurement, in seconds. This and `agrees` throw an `Error` if the candidate cannot run.
  std::function<double(std::size_t)> time;

  /// The time that moving the task's bytes takes, which no candidate can beat; 0 if it is unknown.
  double floor_seconds = 0;
};

/// Times the trials that are `Untried`, records their outcomes, and returns the winner's index.
std::size_t hold_contest(std::span<TuneTrial> trials, const Contestants& contestants,
                         const TuneOptions& options);

}  // namespace treefold::tune
