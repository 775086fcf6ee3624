// The tuning mode and the store, for the public API.
#include "runtime/tuning.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "core/environment.hpp"
#include "core/fail.hpp"
#include "core/names.hpp"
#include "runtime/devices.hpp"
#include "runtime/plan_cache.hpp"
#include "tune/records.hpp"

namespace treefold {
namespace {

constexpr std::array<std::string_view, 3> mode_names{"off", "cached", "on"};

std::atomic<std::optional<TuneMode>> chosen_mode;

void forget_choices() {
  runtime::tuner().forget();
  runtime::forget_plans();
}

}  // namespace

tune::Tuner& runtime::tuner() {
  // A child of `fork` gets a new tuner: a thread that exists only in the parent may hold the
  // old one's locks.
  static tune::Tuner* instance = [] {
    pthread_atfork(nullptr, nullptr, [] { instance = new tune::Tuner; });
    return new tune::Tuner;
  }();
  return *instance;
}

tune::Candidates runtime::candidates_for(const graph::Task& task,
                                         const ExecutionOptions& execution) {
  int threads = 0;
  if (execution.device.kind == DeviceKind::Cpu) {
    threads = execution.threads > 0 ? execution.threads : num_threads();
  }
  return {backend_for(execution.device), task, execution.op, threads};
}

std::string_view to_string(TuneMode mode) { return mode_names.at(static_cast<int>(mode)); }

TuneMode parse_tune_mode(std::string_view name) {
  return static_cast<TuneMode>(find_name("tuning mode", name, mode_names));
}

void set_tune_mode(std::optional<TuneMode> mode) {
  chosen_mode = mode;
  runtime::forget_plans();
}

TuneMode tune_mode() {
  if (const std::optional<TuneMode> mode = chosen_mode) return *mode;
  const std::string name = environment_variable("TREEFOLD_TUNE");
  if (name.empty()) return TuneMode::Cached;
  return static_cast<TuneMode>(find_name("TREEFOLD_TUNE", name, mode_names));
}

std::string_view to_string(TuneOutcome outcome) {
  constexpr std::array names{"won",       "lost",    "dropped", "untried",   "hopeless",
                             "duplicate", "illegal", "failed",  "wrong-bits"};
  return names.at(static_cast<int>(outcome));
}

std::vector<TuneRecord> stored_tunings() { return tune::all_records(); }

int clear_tunings() {
  const int removed = tune::record_store().clear();
  forget_choices();
  if (const std::size_t left = tune::all_records().size(); left > 0) {
    fail(ErrorKind::Io, "cannot remove {} tunings from {}", left, tune::record_store().folder());
  }
  return removed;
}

std::string export_tunings() { return tune::to_bundle(tune::all_records()); }

int import_tunings(std::string_view bundle) {
  const std::vector<TuneRecord> records = tune::parse_bundle(bundle);
  const auto unsaved = std::ranges::find_if_not(records, tune::save_record);
  forget_choices();
  if (unsaved != records.end()) {
    fail(ErrorKind::Io, "cannot write to \"{}\": stored {} of {} tunings",
         tune::record_store().folder(), unsaved - records.begin(), records.size());
  }
  return static_cast<int>(records.size());
}

}  // namespace treefold
