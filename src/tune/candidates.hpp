#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.hpp"
#include "treefold/tuning.hpp"

namespace treefold::tune {

/// A back end's configs, as they apply to one task. It refers to both.
class Candidates {
 public:
  /// `threads` is the call's limit on the CPU, and 0 on other devices.
  Candidates(backend::Backend& backend, const graph::Task& task, std::string_view op, int threads);

  backend::Backend& backend() const { return *backend_; }
  const graph::Task& task() const { return *task_; }
  const TuneKey& key() const { return key_; }
  std::size_t size() const { return backend_->configs().size(); }

  /// Within the call's limit on threads.
  backend::TuningConfig config(std::size_t index) const;

  /// Nothing if there is no such candidate, or it cannot run this task.
  std::optional<backend::Schedule> schedule(std::size_t index) const;

  /// Every candidate before any timing: `Untried` if it is worth running for `key`, else why not.
  std::vector<TuneTrial> trials(const TuneKey& key) const;

  /// Whether they come to more than one schedule.
  bool has_choice() const;

  /// The device, checksum and key under which a winner is stored.
  TuneRecord blank_record() const;

 private:
  backend::Backend* backend_;
  const graph::Task* task_;
  TuneKey key_;
};

}  // namespace treefold::tune
