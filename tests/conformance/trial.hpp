// One problem, run in one way.
#pragma once

#include <optional>
#include <string>

#include "backend/backend.hpp"
#include "problem.hpp"

namespace treefold::test {

struct Target {
  Device device;
  std::string instruction_set{};  ///< On the CPU. The caller of `run` switches to it.
  backend::TuningConfig config{};
  /// Whether the config is passed as it is. If not, only its `strategy` and `threads` count, and
  /// they go through the public API.
  bool exact_config = false;
  bool prefers_one_stream = false;  ///< Like `instruction_set`.
};

struct Trial {
  const Problem* problem;
  const Target* target;
};

/// The problem's name and the target's.
std::string to_string(const Trial& trial);

/// Nothing if the config cannot run the problem. It compiles no kernel.
std::optional<backend::Schedule> schedule_of(const Trial& trial);

/// The schedule's name without its knobs, or "split" if it takes several launches.
std::optional<std::string> schedule_name(const Trial& trial);

/// Runs the trial on poisoned outputs and workspace. Returns what went wrong, with the schedule, or
/// nothing if all bits are right and no other byte was written.
std::optional<std::string> run(const Trial& trial);

}  // namespace treefold::test
