#include "tune/contest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include "core/warn.hpp"
#include "treefold/error.hpp"
#include "tune/policy.hpp"

namespace treefold::tune {
namespace {

class Contest {
 public:
  Contest(std::span<TuneTrial> trials, const Contestants& contestants, const TuneOptions& options)
      : trials_(trials), contestants_(contestants), options_(options), samples_(trials.size()) {}

  std::size_t hold() {
    first_round();
    for (std::size_t round = 0; round < contest_policy.drop_ratios.size() && running_.size() > 1;
         ++round) {
      if (!options_.exhaustive) drop_slower_than(contest_policy.drop_ratios[round]);
      // Taking turns in a changing order lets a drift in the device's speed, and whatever one
      // candidate leaves behind for the next, fall on all alike.
      std::ranges::shuffle(running_, random_);
      for (const std::size_t index : running_) sample(index);
      report_progress(0.5 + 0.5 * static_cast<double>(round) / contest_policy.drop_ratios.size());
    }
    const std::size_t best = std::ranges::min(running_, {}, [&](auto i) { return median(i); });
    const std::size_t winner = beats_default(best) ? best : 0;
    for (const std::size_t index : running_) trials_[index].outcome = TuneOutcome::Lost;
    trials_[winner].outcome = TuneOutcome::Won;
    report_progress(1);
    return winner;
  }

 private:
  /// Times each candidate once, and stops early if one runs at the speed of memory.
  void first_round() {
    sample(0);
    if (reaches_floor(0)) return;
    std::vector<std::size_t> others;
    for (std::size_t index = 1; index < trials_.size(); ++index) {
      if (trials_[index].outcome == TuneOutcome::Untried) others.push_back(index);
    }
    contestants_.compile(others);
    for (const std::size_t index : others) {
      if (try_enter(index) && reaches_floor(index)) return;
      report_progress(0.5 * static_cast<double>(index) / static_cast<double>(trials_.size()));
    }
  }

  /// Checks a candidate's bits and times it once. If that goes wrong, it warns and returns false.
  bool try_enter(std::size_t index) {
    TuneTrial& trial = trials_[index];
    try {
      if (contestants_.agrees(index)) {
        sample(index);
        running_.push_back(index);
        return true;
      }
      trial.outcome = TuneOutcome::WrongBits;
      warn_once(
          trial.schedule,
          fmt::format("the schedule \"{}\" gave other bits than \"{}\", and is not used. This "
                      "is a bug in Treefold; please report it",
                      trial.schedule, trials_[0].schedule));
    } catch (const Error& error) {
      trial.outcome = TuneOutcome::Failed;
      warn_once("failed candidate",
                fmt::format("tuning skips the schedule \"{}\": {}", trial.schedule, error.what()));
    }
    return false;
  }

  /// Whether a candidate runs at the speed of memory. One lucky timing must not end the search, so
  /// a promising candidate is timed twice more.
  bool reaches_floor(std::size_t index) {
    const double goal = contestants_.floor_seconds * contest_policy.near_floor_ratio;
    if (options_.exhaustive || samples_[index].front() > goal * contest_policy.drop_ratios.back()) {
      return false;
    }
    sample(index);
    sample(index);
    return median(index) <= goal;
  }

  void drop_slower_than(double ratio) {
    double best = samples_[0].front();
    for (const std::size_t index : running_) best = std::min(best, samples_[index].front());
    std::erase_if(running_, [&](std::size_t index) {
      if (index == 0 || samples_[index].front() <= best * ratio) return false;
      trials_[index].outcome = TuneOutcome::Dropped;
      return true;
    });
  }

  /// The gain must be worth having, and above the noise: either the interquartile ranges of the two
  /// sets of timings do not overlap, or the candidate wins a play-off of fresh timings.
  bool beats_default(std::size_t index) {
    const auto gains = [&] { return median(index) * contest_policy.least_gain_ratio < median(0); };
    if (!gains()) return false;
    if (quartile(index, 3) < quartile(0, 1)) return true;
    int wins = 0;
    for (int round = 0; round < contest_policy.play_off_rounds; ++round) {
      const bool goes_first = round % 2 == 0;
      const double first = sample(goes_first ? index : 0);
      const double second = sample(goes_first ? 0 : index);
      if (goes_first ? first < second : second < first) ++wins;
    }
    return wins >= contest_policy.play_off_wins && gains();
  }

  double sample(std::size_t index) {
    std::vector<double>& sorted = samples_[index];
    const double seconds = contestants_.time(index);
    sorted.insert(std::ranges::lower_bound(sorted, seconds), seconds);
    trials_[index].seconds = median(index);
    return seconds;
  }

  double quartile(std::size_t index, std::size_t which) const {
    return samples_[index][samples_[index].size() * which / 4];
  }
  double median(std::size_t index) const { return quartile(index, 2); }

  void report_progress(double fraction) const {
    if (options_.on_progress) options_.on_progress(fraction);
  }

  std::span<TuneTrial> trials_;
  const Contestants& contestants_;
  const TuneOptions& options_;
  std::vector<std::vector<double>> samples_;  ///< Each candidate's timings, sorted.
  std::vector<std::size_t> running_{0};       ///< The default is never dropped.
  std::minstd_rand random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): any fixed order will do.
};

}  // namespace

std::size_t hold_contest(std::span<TuneTrial> trials, const Contestants& contestants,
                         const TuneOptions& options) {
  return Contest(trials, contestants, options).hold();
}

}  // namespace treefold::tune
