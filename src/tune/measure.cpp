#include "tune/measure.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "tune/contest.hpp"
#include "tune/scratch.hpp"

namespace treefold::tune {
namespace {

constexpr double max_repeats = 200;

/// A timing repeats a run until it is this long, which hides the cost of a GPU's timer, and of
/// waking a CPU's threads.
double sample_seconds_on(Device device) { return device.kind == DeviceKind::Cpu ? 4e-3 : 500e-6; }

using Compiled = std::shared_future<std::unique_ptr<backend::Executable>>;

/// Compiling takes far longer than timing, so it uses every core. It ends before any timing starts,
/// which it would disturb. A candidate's error waits in its future.
void compile_all(const Candidates& candidates, const graph::Task& task,
                 std::span<const std::size_t> indices, std::vector<Compiled>& compiled) {
  for (const std::size_t index : indices) {
    compiled[index] = std::async(std::launch::deferred, [&candidates, &task, index] {
      return candidates.backend().compile(task, candidates.config(index));
    });
  }
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < indices.size(); i = next++) compiled[indices[i]].wait();
  };
  // A future from either policy serves, so a process that is out of threads still gets by.
  std::vector<std::future<void>> helpers;
  const std::size_t team =
      std::min<std::size_t>(std::thread::hardware_concurrency(), indices.size());
  while (helpers.size() + 1 < team) helpers.push_back(std::async(work));
  work();
}

}  // namespace

TuneReport measure(const Candidates& candidates, Stream stream, const TuneOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  backend::Backend& backend = candidates.backend();
  Scratch scratch(backend, candidates.task(), stream);
  TuneReport report{.key = candidates.key(),
                    .trials = candidates.trials(candidates.key()),
                    .bytes = bytes_moved(graph::info_of(scratch.task()))};
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    if (backend.schedule(scratch.task(), candidates.config(index))) continue;
    report.trials[index].outcome = TuneOutcome::Illegal;
  }

  std::vector<Compiled> compiled(candidates.size());
  const auto compile = [&](std::span<const std::size_t> indices) {
    compile_all(candidates, scratch.task(), indices, compiled);
  };
  std::future<void> checks = std::async([&] { scratch.compile_checks(); });
  compile(std::array<std::size_t, 1>{0});
  checks.get();
  const backend::Executable& standard = *compiled[0].get();
  scratch.set_reference(standard);
  const double sample_seconds = sample_seconds_on(backend.info().device);
  const double once = std::max(scratch.time(standard, 2), sample_seconds / max_repeats);
  const int repeats = static_cast<int>(sample_seconds / once) + 1;

  // All repeat alike, so that the timer's cost falls on all alike; but one run shows up a laggard.
  std::vector<bool> keeps_up(candidates.size());
  const auto time = [&](std::size_t index) {
    const backend::Executable& executable = *compiled[index].get();
    if (repeats > 1 && !keeps_up[index]) {
      const double seconds = scratch.time(executable, 1);
      if (seconds > 2 * sample_seconds) return seconds;
      keeps_up[index] = true;
    }
    return scratch.time(executable, repeats);
  };
  report.winner = hold_contest(
      report.trials,
      {.compile = compile,
       .agrees = [&](std::size_t index) { return scratch.agrees(*compiled[index].get()); },
       .time = time,
       .floor_seconds = scratch.floor_seconds()},
      options);
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return report;
}

}  // namespace treefold::tune
