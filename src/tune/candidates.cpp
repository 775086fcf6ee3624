#include "tune/candidates.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/hash.hpp"
#include "treefold/version.hpp"
#include "tune/key.hpp"

namespace treefold::tune {
namespace {

std::string name_of(const backend::Tactic& tactic) {
  std::string name(tactic.strategy ? to_string(*tactic.strategy) : "default");
  const auto add = [&](std::string_view knob, int value) {
    if (value != 0) name.append(" ").append(knob).append("=").append(std::to_string(value));
  };
  add("threads", tactic.threads);
  add("loads", tactic.loads);
  add("lanes", tactic.lanes);
  add("oversubscribe", tactic.oversubscribe);
  return name;
}

/// A strategy cannot win if it leaves most of the device idle on long rows, or gives a whole block
/// to each of many rows that a few threads would finish.
bool is_hopeless(ReduceStrategy strategy, const TuneKey& key, const DeviceInfo& device) {
  if (strategy.shared) return key.length <= 16 && key.rows >= 64 * device.compute_units;
  if (key.threads > 0) return key.length >= 1 << 18 && key.rows < key.threads;
  const int lanes = strategy.use_planes ? device.max_plane_width : 1;
  return key.length >= 1 << 14 && key.rows < 128 * device.compute_units / lanes;
}

}  // namespace

Candidates::Candidates(backend::Backend& backend, const plan::Task& task, std::string_view op,
                       int threads)
    : backend_(&backend), task_(&task), key_(make_key(task, op, threads)) {}

backend::Tactic Candidates::tactic(std::size_t index) const {
  backend::Tactic tactic = backend_->tactics()[index];
  if (key_.threads > 0 && (tactic.threads == 0 || tactic.threads > key_.threads)) {
    tactic.threads = key_.threads;
  }
  return tactic;
}

std::optional<backend::Schedule> Candidates::schedule(std::size_t index) const {
  if (index >= size()) return {};
  return backend_->schedule(*task_, tactic(index));
}

std::vector<TuneTrial> Candidates::trials(const TuneKey& key) const {
  std::vector<TuneTrial> trials;
  std::set<std::string> seen;
  ReduceStrategy usual;
  for (std::size_t index = 0; index < size(); ++index) {
    TuneTrial& trial = trials.emplace_back(TuneTrial{.name = name_of(backend_->tactics()[index])});
    const std::optional<backend::Schedule> found = schedule(index);
    if (!found) {
      trial.outcome = TuneOutcome::Illegal;
      continue;
    }
    trial.schedule = found->description;
    if (index == 0) usual = found->strategy;
    if (!seen.insert(trial.schedule).second) {
      trial.outcome = TuneOutcome::Duplicate;
    } else if (found->strategy != usual && is_hopeless(found->strategy, key, backend_->info())) {
      trial.outcome = TuneOutcome::Hopeless;
    }
  }
  return trials;
}

TuneRecord Candidates::blank_record() const {
  std::uint64_t checksum = stable_hash(version(), backend_->checksum());
  for (const auto& [strategy, threads, loads, lanes, oversubscribe] : backend_->tactics()) {
    const int kind = strategy ? 2 * int{strategy->shared} + int{strategy->use_planes} : -1;
    checksum = stable_hash({kind, threads, loads, lanes, oversubscribe}, checksum);
  }
  const DeviceInfo& device = backend_->info();
  std::string name = fmt::format("{}, {}, {}", device.name, device.architecture, device.driver);
  // A driver's names may be in any encoding, and JSON takes only UTF-8.
  std::ranges::replace_if(name, [](char c) { return c < ' ' || c > '~'; }, '?');
  return {.device = name, .checksum = fmt::format("{:016x}", checksum), .key = to_string(key_)};
}

}  // namespace treefold::tune
