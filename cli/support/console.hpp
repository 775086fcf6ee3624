// Results go to standard output, and everything else to standard error.
#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "treefold/error.hpp"

namespace treefold::cli {

/// These write `text` as it is. Pass what came from a file through `printable` first.
void print_text(std::string_view text);
void print_line(std::string_view text = {});

/// Writes "treefold: MESSAGE" to standard error, with control characters escaped.
void report(std::string_view message);

/// Throws if any output was lost.
void flush_output();

/// Ends the command, for bad input or usage.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorKind::InvalidArgument, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace treefold::cli
