#include "tune/tuner.hpp"

#include "core/fail.hpp"
#include "core/warn.hpp"
#include "tune/measure.hpp"
#include "tune/records.hpp"

namespace treefold::tune {
namespace {

/// Bounds the memory of a long-lived process. A forgotten winner is read from the store again.
constexpr std::size_t max_memos = 16384;

}  // namespace

Choice Tuner::choose(const Candidates& candidates, TuneMode mode, Stream stream) {
  const std::string name = identity(candidates.blank_record());
  Memo memo = recall(name, false);
  const bool needs_tuning =
      mode == TuneMode::On && !memo.winner && !memo.failed && candidates.has_choice();
  if (needs_tuning) {
    if (candidates.backend().memory().is_capturing(stream)) return {.provisional = true};
    memo = tune_once(candidates, name, stream);
  }
  if (!memo.winner || !candidates.schedule(*memo.winner)) return {.was_just_tuned = needs_tuning};
  return {.winner = candidates.config(*memo.winner), .was_just_tuned = needs_tuning};
}

TuneReport Tuner::tune(const Candidates& candidates, Stream stream, const TuneOptions& options) {
  if (candidates.backend().memory().is_capturing(stream)) {
    fail(ErrorKind::InvalidArgument, "cannot tune while a CUDA graph is captured; tune beforehand");
  }
  const std::scoped_lock lock(tuning_mutex_);
  TuneReport report = measure(candidates, stream, options);
  if (!options.store) return report;

  TuneRecord record = candidates.blank_record();
  record.winner = report.winner;
  record.name = report.trials[report.winner].name;
  record.seconds = report.trials[report.winner].seconds.value_or(0);
  record.default_seconds = report.trials[0].seconds.value_or(0);
  report.stored = save_record(record);
  remember(identity(record), {report.winner});
  return report;
}

void Tuner::forget() {
  const std::scoped_lock lock(memo_mutex_);
  memos_.clear();
}

Tuner::Memo Tuner::recall(const std::string& identity, bool recheck_miss) {
  // The store is read under the lock, so that a miss cannot replace a winner that came meanwhile.
  const std::scoped_lock lock(memo_mutex_);
  if (memos_.size() > max_memos) memos_.clear();
  const auto [entry, is_new] = memos_.try_emplace(identity);
  Memo& memo = entry->second;
  if (is_new || (recheck_miss && !memo.winner)) {
    if (const std::optional<TuneRecord> record = load_record(identity))
      memo.winner = record->winner;
  }
  return memo;
}

void Tuner::remember(const std::string& identity, Memo memo) {
  const std::scoped_lock lock(memo_mutex_);
  memos_[identity] = memo;
}

Tuner::Memo Tuner::tune_once(const Candidates& candidates, const std::string& identity,
                             Stream stream) {
  const std::scoped_lock lock(tuning_mutex_);
  // Another thread or process may have tuned this key since it was looked up.
  if (const Memo memo = recall(identity, true); memo.winner || memo.failed) return memo;
  try {
    return {tune(candidates, stream, {}).winner};
  } catch (const Error& error) {
    warn_once("tuning", fmt::format("{} was not tuned, and runs with the default schedule: {}",
                                    candidates.key().op, error.what()));
    remember(identity, {.failed = true});
    return {.failed = true};
  }
}

}  // namespace treefold::tune
