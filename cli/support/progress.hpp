#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string_view>

namespace treefold::cli {

/// A bar on standard error, if that is a terminal. It is erased when it is destroyed, so print only
/// after that, or after `erase`.
class ProgressBar {
 public:
  explicit ProgressBar(std::int64_t total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  /// Counts `amount` more of the total as done. `label` says what is being worked on.
  void advance(std::int64_t amount, std::string_view label);

  /// `advance` with a label, which must outlive the function.
  std::function<void(std::int64_t)> counter(std::string_view label) {
    return [this, label](std::int64_t amount) { advance(amount, label); };
  }

  void erase();

 private:
  using Clock = std::chrono::steady_clock;

  std::int64_t total_;
  std::int64_t done_ = 0;
  Clock::time_point next_draw_;
  bool visible_ = false;
};

}  // namespace treefold::cli
