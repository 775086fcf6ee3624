// Choosing schedules by timing them. It changes speed and never bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "treefold/options.hpp"
#include "treefold/tensor.hpp"

namespace treefold {

/// "off", "cached" or "on".
std::string_view to_string(TuneMode mode);
TuneMode parse_tune_mode(std::string_view name);

/// Sets the mode of calls that name none. `std::nullopt` restores the default, which is
/// `TREEFOLD_TUNE` if that is set, and otherwise `Cached`.
void set_tune_mode(std::optional<TuneMode> mode);
TuneMode tune_mode();

/// Calls with equal keys share one tuning on a device. Sizes are rounded up to powers of two. A
/// *run* is a line of elements along the main input's densest axis.
struct TuneKey {
  std::string op;
  std::uint64_t arithmetic = 0;  ///< A hash of all that the kernel computes, options included.
  std::string types;             ///< Of the inputs and results: "bfloat16 -> int64".
  std::string layout_class;
  int alignment = 1;        ///< In bytes, of the start of every run of the main input.
  bool dense = true;        ///< Whether the elements of a run are adjacent.
  std::int64_t rows = 1;    ///< The number of outputs.
  std::int64_t length = 1;  ///< The elements that one output reduces.
  std::int64_t run = 1;     ///< The length of the axis that is densest in memory.
  int threads = 0;          ///< The most CPU threads to use; 0 on other devices.

  friend bool operator==(const TuneKey&, const TuneKey&) = default;
};

std::string to_string(const TuneKey& key);

/// One way to run a reduction.
struct Autotunable {
  std::string name;      ///< "default", or its departures from that: "shared-plane threads=512".
  std::string schedule;  ///< The schedule that it gives here; empty if it cannot run.
  std::function<std::vector<Tensor>()> run;  ///< Gives the results, queued on the call's stream.
};

enum class TuneOutcome : std::uint8_t {
  Won,
  Lost,       ///< It was timed to the end, and was slower or had no gain above the noise.
  Dropped,    ///< Its first timings were clearly slow.
  Untried,    ///< Another candidate had already reached the speed of memory.
  Hopeless,   ///< It cannot win for this key.
  Duplicate,  ///< It gives the same schedule as an earlier candidate.
  Illegal,    ///< It cannot run on this device or input.
  Failed,     ///< It did not compile or launch.
  WrongBits,  ///< Its result differs from the default's: a bug in Treefold.
};

/// "won", "wrong-bits".
std::string_view to_string(TuneOutcome outcome);

struct TuneTrial {
  std::string name;
  std::string schedule;
  TuneOutcome outcome = TuneOutcome::Untried;
  std::optional<double> seconds;  ///< The median time on the scratch tensors, if it was timed.
};

struct TuneReport {
  TuneKey key;
  std::vector<TuneTrial> trials;  ///< One for each candidate.
  std::size_t winner = 0;
  std::int64_t bytes = 0;  ///< What one run on the scratch tensors reads and writes.
  double seconds = 0;      ///< How long the tuning took.
  bool stored = false;
};

struct TuneOptions {
  bool exhaustive = false;  ///< Drops no slow candidate early, and never stops the search.
  bool store = true;        ///< Keeps the winner for later calls, in any process.
  std::function<void(double fraction)> on_progress{};
};

/// The candidates for one reduction on one device. It keeps the call's views, not their memory, and
/// only `fastest` touches that. Top-k and empty results have no candidates, and are an error.
class ReduceOps {
 public:
  /// The output is `options.out`, if that is given. `options.strategy` must not be.
  ReduceOps(Reduction op, const TensorView& input, const ReduceOptions& options = {});
  ReduceOps(Reduction op, const TensorView& input, const TensorView& output, const Axes& axes);

  TuneKey key() const;

  /// Every candidate, on scratch tensors of bounded size. Index 0 is the heuristic's choice.
  std::vector<Autotunable> autotunables() const;

  /// False for a candidate that cannot run here, repeats an earlier one, or cannot win for `key`.
  bool should_run(const TuneKey& key, std::size_t index) const;

  /// Candidate `index`, made to run on the call's real tensors. They must be on the device and
  /// must not overlap.
  Autotunable fastest(std::size_t index) const;

  /// Changes when stored results are stale: with the candidates and with the kernels' source.
  std::string compute_checksum() const;

  /// Times the candidates now, whatever the mode and whatever is stored. It synchronises.
  TuneReport tune(const TuneOptions& options = {}) const;

  friend std::ostream& operator<<(std::ostream& out, const ReduceOps& ops);

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

/// A stored winner. It serves only a device, checksum and key that all equal these.
struct TuneRecord {
  std::string device;  ///< Its name, architecture and driver.
  std::string checksum;
  std::string key;
  std::size_t winner = 0;
  std::string name;  ///< Of the winner.
  double seconds = 0;
  double default_seconds = 0;
};

std::vector<TuneRecord> stored_tunings();

/// Returns how many it removed.
int clear_tunings();

/// The store as a versioned bundle of JSON, to ship to other machines.
std::string export_tunings();

/// Adds a bundle's records to the store, and returns how many. A bundle that is damaged or of an
/// unknown version is `InvalidFormat`, and changes nothing.
int import_tunings(std::string_view bundle);

}  // namespace treefold
