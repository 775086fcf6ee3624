#include "support/values.hpp"

#include <algorithm>
#include <charconv>

#include "support/console.hpp"
#include "treefold/tuning.hpp"

namespace treefold::cli {
namespace {

template <typename Number>
void parse_number(std::string_view text, Number& value, std::string_view kind) {
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data() + text.starts_with('+'), last, value);
  if (error == std::errc::result_out_of_range) refuse("{} is out of range", text);
  if (error != std::errc{} || end != last) refuse("'{}' is not {}", text, kind);
}

std::string_view trim(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

}  // namespace

std::vector<std::string_view> split_list(std::string_view text) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::size_t comma = std::min(text.find(','), text.size());
    parts.push_back(trim(text.substr(0, comma), " "));
    text.remove_prefix(std::min(comma + 1, text.size()));
  }
  return parts;
}

void parse_into(std::string_view text, Dims& value) {
  if (text.empty()) refuse("the value is empty; write [] for an empty list");
  std::string list(trim(text, "[]() "));
  std::replace(list.begin(), list.end(), 'x', ',');
  value = {};
  for (const std::string_view part : split_list(list)) {
    value.push_back(0);
    parse_into(part, value.back());
  }
}

void parse_into(std::string_view text, Axes& value) {
  Dims given;
  parse_into(text, given);
  Dims axes = value.list().value_or(Dims{});
  for (const std::int64_t axis : given) axes.push_back(axis);
  value = axes;
}

void parse_into(std::string_view text, TuneMode& value) { value = parse_tune_mode(text); }
void parse_into(std::string_view text, int& value) { parse_number(text, value, "an integer"); }
void parse_into(std::string_view text, std::int64_t& value) {
  parse_number(text, value, "an integer");
}
void parse_into(std::string_view text, double& value) { parse_number(text, value, "a number"); }
void parse_into(std::string_view text, DType& value) { value = parse_dtype(text); }
void parse_into(std::string_view text, Device& value) { value = parse_device(text); }
void parse_into(std::string_view text, Reduction& value) { value = parse_reduction(text); }
void parse_into(std::string_view text, ReduceStrategy& value) { value = parse_strategy(text); }

}  // namespace treefold::cli
