#include "tune/candidates.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/hash.hpp"
#include "treefold/version.hpp"
#include "tune/key.hpp"
#include "tune/policy.hpp"

namespace treefold::tune {
namespace {

std::string name_of(const backend::TuningConfig& config) {
  std::string name(config.strategy ? to_string(*config.strategy) : "default");
  const auto add = [&](std::string_view knob, int value) {
    if (value != 0) name.append(" ").append(knob).append("=").append(std::to_string(value));
  };
  add("threads", config.threads);
  add("loads", config.loads);
  add("lanes", config.lanes);
  add("oversubscribe", config.oversubscribe);
  add("tile", config.tile);
  return name;
}

/// A strategy cannot win if it leaves most of the device idle on long rows, or gives a whole block
/// to each of many rows that a few threads would finish.
bool is_hopeless(ReduceStrategy strategy, const TuneKey& key, const DeviceInfo& device) {
  const PruningPolicy& policy = pruning_policy;
  if (strategy.shared) {
    return key.length <= policy.short_row &&
           key.rows >= policy.many_rows_per_unit * device.compute_units;
  }
  if (key.threads > 0) return key.length >= policy.long_cpu_row && key.rows < key.threads;
  const int lanes = strategy.use_planes ? device.max_plane_width : 1;
  return key.length >= policy.long_gpu_row &&
         key.rows < policy.busy_threads_per_unit * device.compute_units / lanes;
}

}  // namespace

Candidates::Candidates(backend::Backend& backend, const graph::Task& task, std::string_view op,
                       int threads)
    : backend_(&backend), task_(&task), key_(make_key(task.info(), op, threads)) {}

backend::TuningConfig Candidates::config(std::size_t index) const {
  backend::TuningConfig config = backend_->configs()[index];
  if (key_.threads > 0 && (config.threads == 0 || config.threads > key_.threads)) {
    config.threads = key_.threads;
  }
  return config;
}

std::optional<backend::Schedule> Candidates::schedule(std::size_t index) const {
  if (index >= size()) return {};
  return backend_->schedule(*task_, config(index));
}

std::vector<TuneTrial> Candidates::trials(const TuneKey& key) const {
  std::vector<TuneTrial> trials;
  std::set<std::string> seen;
  ReduceStrategy default_strategy;
  for (std::size_t index = 0; index < size(); ++index) {
    TuneTrial& trial = trials.emplace_back(TuneTrial{.name = name_of(backend_->configs()[index])});
    const std::optional<backend::Schedule> found = schedule(index);
    if (!found) {
      trial.outcome = TuneOutcome::Illegal;
      continue;
    }
    trial.schedule = found->description;
    if (index == 0) default_strategy = found->strategy;
    if (!seen.insert(trial.schedule).second) {
      trial.outcome = TuneOutcome::Duplicate;
    } else if (found->strategy != default_strategy &&
               is_hopeless(found->strategy, key, backend_->info())) {
      trial.outcome = TuneOutcome::Hopeless;
    }
  }
  return trials;
}

bool Candidates::has_choice() const {
  const auto differs = [](const TuneTrial& trial) {
    return trial.outcome != TuneOutcome::Illegal && trial.outcome != TuneOutcome::Duplicate;
  };
  return std::ranges::count_if(trials(key_), differs) > 1;
}

TuneRecord Candidates::blank_record() const {
  std::uint64_t checksum = stable_hash(version(), backend_->checksum());
  for (const auto& [strategy, threads, loads, lanes, oversubscribe, tile] : backend_->configs()) {
    const int kind = strategy ? 2 * int{strategy->shared} + int{strategy->use_planes} : -1;
    checksum = stable_hash({kind, threads, loads, lanes, oversubscribe, tile}, checksum);
  }
  const DeviceInfo& device = backend_->info();
  std::string name = fmt::format("{}, {}, {}", device.name, device.architecture, device.driver);
  // A driver's names may be in any encoding, and JSON takes only UTF-8.
  std::ranges::replace_if(name, [](char c) { return c < ' ' || c > '~'; }, '?');
  return {.device = name, .checksum = fmt::format("{:016x}", checksum), .key = to_string(key_)};
}

}  // namespace treefold::tune
