#pragma once

#include <cstddef>
#include <string>

namespace treefold::cli {

/// The bytes of a file, or with "-" of standard input. A pipe or device may never end, so more than
/// `max_bytes` are refused.
std::string read_text(const std::string& path, std::size_t max_bytes);

/// A failure leaves what was there.
void write_text(const std::string& path, const std::string& text);

}  // namespace treefold::cli
