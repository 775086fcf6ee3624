// The arguments of a command, as data for the parser.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "treefold/options.hpp"

namespace treefold::cli {

// The types that an argument can have. Each throws an `Error` on text that it cannot take.
void parse_into(std::string_view text, std::string& value);
void parse_into(std::string_view text, int& value);
void parse_into(std::string_view text, std::int64_t& value);
void parse_into(std::string_view text, double& value);
void parse_into(std::string_view text, Dims& value);  ///< "4,8", "[4, 8]", "4x8" or "[]".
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

/// How often an argument may be given.
enum class Count : std::uint8_t { Optional, One, Any, Some };

struct Argument {
  std::string names;       ///< "-o,--output", or "FILE" for a positional one.
  std::string value_name;  ///< Empty for a flag.
  std::string help;
  Count count = Count::Optional;
  std::function<void(std::string_view)> store;
};

class Arguments {
 public:
  void add(Argument argument) { list_.push_back(std::move(argument)); }

  /// Sets `target` to `value` if the flag is given.
  void flag(const char* names, std::string help, bool& target, bool value = true) {
    add({names, "", std::move(help), Count::Optional,
         [&target, value](std::string_view) { target = value; }});
  }

  /// Leaves `target` alone unless the option is given. A vector makes it repeatable.
  template <typename T>
  void option(const char* names, const char* value_name, std::string help, T& target) {
    add({names, value_name, std::move(help), repeats<T> ? Count::Any : Count::Optional,
         store_in(target)});
  }

  /// Required, unless `target` is a `std::optional`. A vector takes one or more.
  template <typename T>
  void positional(const char* name, std::string help, T& target) {
    constexpr bool is_optional = requires { target.has_value(); };
    constexpr Count single = is_optional ? Count::Optional : Count::One;
    add({name, name, std::move(help), repeats<T> ? Count::Some : single, store_in(target)});
  }

  const std::vector<Argument>& list() const { return list_; }

 private:
  template <typename T>
  static constexpr bool repeats = requires(T list) { list.emplace_back(); };

  template <typename T>
  static auto store_in(T& target) {
    return [&target](std::string_view text) {
      if constexpr (repeats<T>) {
        parse_into(text, target.emplace_back());
      } else {
        parse_into(text, target);
      }
    };
  }

  std::vector<Argument> list_;
};

}  // namespace treefold::cli
