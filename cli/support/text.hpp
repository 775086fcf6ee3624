#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "treefold/audit.hpp"

namespace treefold::cli {

/// Whether it is all ASCII, without control characters.
bool is_plain_ascii(std::string_view text);

/// Text that a terminal shows and does not obey: control characters, marks that reorder text, and
/// bytes that are not UTF-8 become escapes such as \x1b and \u202e.
std::string printable(std::string_view text);

/// The same for JSON text, with JSON's escapes. Line breaks between values are removed.
std::string printable_json_line(std::string_view json);

/// The columns that printable text takes on a terminal.
std::size_t display_width(std::string_view text);

/// The shortest digits that read back as the same value, and never look like an integer.
std::string float_text(double value);
std::string float_text(float value);

/// What JSON output calls a NaN or an infinity.
const char* non_finite_name(double value);

/// Six digits of a float, or all of an integer: for tables.
std::string scalar_text(const Scalar& value);

/// "a, b, c".
std::string joined(std::span<const std::string> names);

/// "512 B", "1.5 MiB".
std::string bytes_text(std::int64_t bytes);

/// "1 tensor", "2 tensors".
std::string count_text(std::int64_t count, std::string_view noun);

}  // namespace treefold::cli
