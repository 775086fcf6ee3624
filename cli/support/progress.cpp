#include "support/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "support/text.hpp"

namespace treefold::cli {
namespace {

constexpr std::chrono::milliseconds interval{100};
constexpr int bar_width = 24;

bool is_terminal() {
  const char* kind = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

std::size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressBar::ProgressBar(std::int64_t total)
    : total_(std::max<std::int64_t>(total, 1)),
      next_draw_(is_terminal() ? Clock::time_point::min() : Clock::time_point::max()) {}

void ProgressBar::advance(std::int64_t amount, std::string_view label) {
  done_ = std::min(done_ + amount, total_);
  if (Clock::now() < next_draw_) return;
  next_draw_ = Clock::now() + interval;

  const double fraction = static_cast<double>(done_) / static_cast<double>(total_);
  std::string bar(static_cast<std::size_t>(fraction * bar_width), '#');
  bar.resize(bar_width, '-');
  std::string line =
      "[" + bar + "] " + std::to_string(static_cast<int>(fraction * 100)) + "% " + printable(label);
  // A line that wrapped could not be redrawn. No character is wider than its bytes.
  std::size_t end = std::min(line.size(), terminal_width() - 1);
  while (end > 0 && (line[end] & 0xc0) == 0x80) --end;
  line.resize(end);
  std::fprintf(stderr, "\r%s\x1b[K", line.c_str());
  visible_ = true;
}

void ProgressBar::erase() {
  if (visible_) std::fputs("\r\x1b[K", stderr);
  visible_ = false;
}

}  // namespace treefold::cli
