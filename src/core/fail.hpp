#pragma once

#include <fmt/core.h>

#include <string_view>

#include "treefold/error.hpp"

namespace treefold {

[[noreturn]] void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args);

/// Throws an `Error`. Say what was wrong, with the value, and what to do about it.
template <typename... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(kind, format, fmt::make_format_args(args...));
}

/// Throws `std::logic_error` if one of the library's own invariants is broken.
void ensure(bool invariant, std::string_view what);

}  // namespace treefold
