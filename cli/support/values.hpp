// Values as users type them. CLI11's own conversions would read 010 as octal, and give no cause.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "treefold/options.hpp"

namespace treefold::cli {

// Each throws an `Error` on text that it cannot take.
void parse_into(std::string_view text, int& value);
void parse_into(std::string_view text, std::int64_t& value);
void parse_into(std::string_view text, double& value);
void parse_into(std::string_view text, Dims& value);  ///< "4,8", "[4, 8]", "4x8" or "[]".
void parse_into(std::string_view text, Axes& value);  ///< Adds to the axes that it has.
void parse_into(std::string_view text, DType& value);
void parse_into(std::string_view text, Device& value);
void parse_into(std::string_view text, Reduction& value);
void parse_into(std::string_view text, ReduceStrategy& value);
void parse_into(std::string_view text, TuneMode& value);

template <typename T>
void parse_into(std::string_view text, std::optional<T>& value) {
  parse_into(text, value.emplace());
}

/// The parts between commas, without spaces around them. Empty text has none.
std::vector<std::string_view> split_list(std::string_view text);

}  // namespace treefold::cli
