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

  /// What the memory alone would take, or 0 if that is no bound.
  double floor_seconds = 0;
};

/// Settles each trial that is `Untried`, and returns the winner's index.
std::size_t hold_contest(std::span<TuneTrial> trials, const Contestants& contestants,
                         const TuneOptions& options);

}  // namespace treefold::tune
