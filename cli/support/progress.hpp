#pragma once

#include <chrono>
#include <cstdint>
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

  void erase();

 private:
  using Clock = std::chrono::steady_clock;

  std::int64_t total_;
  std::int64_t done_ = 0;
  Clock::time_point next_draw_;
  bool visible_ = false;
};

}  // namespace treefold::cli
