#include "tune/measure.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "tune/contest.hpp"
#include "tune/policy.hpp"
#include "tune/scratch.hpp"

namespace treefold::tune {
namespace {

double sample_seconds_on(Device device) {
  return device.kind == DeviceKind::Cpu ? timing_policy.cpu_sample_seconds
                                        : timing_policy.gpu_sample_seconds;
}

using Compiled = std::shared_future<std::unique_ptr<backend::Executable>>;

/// Compiling takes far longer than timing, so it uses every core. It would disturb the timings, so
/// it ends before they start. If a candidate fails to compile, its future holds the error.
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
  // With the default policy, `std::async` defers the work if it cannot start a thread, and this
  // thread then does it all.
  std::vector<std::future<void>> workers;
  const std::size_t threads =
      std::min<std::size_t>(std::thread::hardware_concurrency(), indices.size());
  while (workers.size() + 1 < threads) workers.push_back(std::async(work));
  work();
}

}  // namespace

TuneReport measure(const Candidates& candidates, Stream stream, const TuneOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  backend::Backend& backend = candidates.backend();
  Scratch scratch(backend, candidates.task(), stream);
  TuneReport report{.key = candidates.key(),
                    .trials = candidates.trials(candidates.key()),
                    .bytes = bytes_moved(scratch.task().info())};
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
  const backend::Executable& by_default = *compiled[0].get();
  scratch.set_reference(by_default);
  const double sample_seconds = sample_seconds_on(backend.info().device);
  const double once =
      std::max(scratch.time(by_default, 2), sample_seconds / timing_policy.max_repeats);
  const int repeats = static_cast<int>(sample_seconds / once) + 1;

  // Every candidate gets the same number of repeats, so that the timer's cost is the same for all.
  // A single run comes first, which is enough to rule out a very slow one.
  std::vector<bool> is_fast_enough(candidates.size());
  const auto time = [&](std::size_t index) {
    const backend::Executable& executable = *compiled[index].get();
    if (repeats > 1 && !is_fast_enough[index]) {
      const double seconds = scratch.time(executable, 1);
      if (seconds > timing_policy.hopeless_samples * sample_seconds) return seconds;
      is_fast_enough[index] = true;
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
