// Programs as text, one statement a line.
#pragma once

#include <string>
#include <string_view>

#include "program/module.hpp"

namespace treefold::program {

/// Reads and checks a program. Throws, with the line and column, at the first mistake.
Module parse_module(std::string_view text);

/// Text that parses to the same module. It keeps comments, blank lines, nesting and the spelling
/// of numbers, and settles only spaces and parentheses.
std::string to_text(const Module& module);

}  // namespace treefold::program
