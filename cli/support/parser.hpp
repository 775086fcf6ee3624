#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "support/arguments.hpp"

namespace treefold::cli {

struct Syntax {
  std::string command;
  std::string summary;
  Arguments arguments;
};

/// Stores the arguments, and gives the index of their command, or nothing if it printed the help or
/// the version. Throws on bad usage.
std::optional<std::size_t> parse_command_line(std::span<const Syntax> syntaxes, int argc,
                                              const char* const* argv);

}  // namespace treefold::cli
