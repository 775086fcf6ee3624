#pragma once

#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "tune/candidates.hpp"

namespace treefold::tune {

struct Choice {
  std::optional<backend::TuningConfig> winner{};
  bool provisional = false;     ///< Tuning was wanted, but a CUDA graph was being captured.
  bool was_just_tuned = false;  ///< Plans that were made before this may be out of date.
};

/// Finds winners: in memory, in the store, or by tuning. Safe from many threads.
class Tuner {
 public:
  /// Gives no winner that cannot run this task. A tuning that fails warns, and is not tried again.
  Choice choose(const Candidates& candidates, TuneMode mode, Stream stream);

  /// Tunes now, and throws if that is not possible.
  TuneReport tune(const Candidates& candidates, Stream stream, const TuneOptions& options);

  /// Makes later choices read the store again.
  void forget();

 private:
  /// What this process knows of one key: its winner, or that tuning it failed, or neither.
  struct Memo {
    std::optional<std::size_t> winner;
    bool failed = false;
  };

  /// Reads the store for a key that is new here. With `recheck_miss`, also for one that
  /// had no winner.
  Memo recall(const std::string& identity, bool recheck_miss);
  void remember(const std::string& identity, Memo memo);
  Memo tune_once(const Candidates& candidates, const std::string& identity, Stream stream);

  /// Tunings take turns, as they would spoil each other's timings. The mutex is recursive because a
  /// progress callback may itself tune.
  std::recursive_mutex tuning_mutex_;
  std::mutex memo_mutex_;
  std::unordered_map<std::string, Memo> memos_;
};

}  // namespace treefold::tune
