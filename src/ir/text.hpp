// Programs as text, one statement a line.
#pragma once

#include <string>
#include <string_view>

#include "ir/listing.hpp"

namespace treefold::ir {

/// Reads and checks a program. Throws, with the line and column, at the first mistake.
Listing parse_listing(std::string_view text);

/// Text that parses to the same listing. It keeps comments, blank lines, nesting and the spelling
/// of numbers, and settles only spaces and parentheses.
std::string to_text(const Listing& listing);

}  // namespace treefold::ir
