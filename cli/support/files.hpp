// Files that the command reads as text, and checks on those that it is asked to write.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>

namespace treefold::cli {

/// The bytes of a file, or with "-" of standard input. A pipe or device may never end, so more than
/// `max_bytes` are refused.
std::string read_text(const std::string& path, std::size_t max_bytes);

/// Whether what is written to `path` would be mixed with, or replace, what the command prints.
bool is_standard_output(const std::filesystem::path& path);

/// Refuses outputs that cannot be written, or that would destroy an input or the JSON report.
void check_outputs(std::span<const std::filesystem::path> outputs,
                   std::span<const std::filesystem::path> inputs, bool json);

}  // namespace treefold::cli
