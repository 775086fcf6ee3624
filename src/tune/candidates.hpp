#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.hpp"
#include "treefold/tuning.hpp"

namespace treefold::tune {

/// The tuning configs of a back end, as they apply to one task. Index 0 is the heuristic's choice.
/// The back end and the task must outlive it.
class Candidates {
 public:
  /// `threads` is the call's limit on the CPU, and 0 on other devices.
  Candidates(backend::Backend& backend, const graph::Task& task, std::string_view op, int threads);

  backend::Backend& backend() const { return *backend_; }
  const graph::Task& task() const { return *task_; }
  const TuneKey& key() const { return key_; }
  std::size_t size() const { return backend_->configs().size(); }

  /// A candidate's config, with its threads capped at the call's limit.
  backend::TuningConfig config(std::size_t index) const;

  /// Nothing if there is no such candidate, or it cannot run this task.
  std::optional<backend::Schedule> schedule(std::size_t index) const;

  /// Every candidate before any timing: `Untried` if it is worth running for `key`, else why not.
  std::vector<TuneTrial> trials(const TuneKey& key) const;

  /// Whether the candidates give at least two different schedules, so that tuning has a point.
  bool has_choice() const;

  /// The device, checksum and key under which a winner is stored.
  TuneRecord blank_record() const;

 private:
  backend::Backend* backend_;
  const graph::Task* task_;
  TuneKey key_;
};

}  // namespace treefold::tune
