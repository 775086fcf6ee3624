#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace treefold::cli {

/// Text that a terminal shows and does not obey: control characters, marks that reorder text, and
/// bytes that are not UTF-8 become escapes such as \x1b and \u202e.
std::string printable(std::string_view text);

/// A JSON string, quotes included, that is as safe to show. A byte that is not UTF-8 becomes
/// U+FFFD.
std::string json_string(std::string_view text);

/// The columns that printable text takes on a terminal.
std::size_t display_width(std::string_view text);

/// The shortest digits that read back as the same value, and never look like an integer.
std::string float_text(double value);
std::string float_text(float value);

/// "512 B", "1.5 MiB".
std::string bytes_text(std::int64_t bytes);

/// "1 tensor", "2 tensors".
std::string count_text(std::int64_t count, std::string_view noun);

}  // namespace treefold::cli
