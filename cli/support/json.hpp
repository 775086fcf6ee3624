#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "treefold/dims.hpp"

namespace treefold::cli {

/// A value to print as strict JSON. It is held as its text, so a large result costs no more than
/// that, and members keep the order that they were added in. JSON has no NaN or infinity: those are
/// the strings "NaN", "Infinity" and "-Infinity".
class Json {
 public:
  // NOLINTBEGIN(google-explicit-constructor): they make `object({{"key", value}})` possible.
  Json() : text_("null") {}
  Json(bool value) : text_(value ? "true" : "false") {}
  Json(std::integral auto value) : text_(std::to_string(value)) {}
  Json(double value);
  Json(float value);
  Json(std::string_view value);
  Json(const std::string& value) : Json(std::string_view(value)) {}
  Json(const char* value) : Json(std::string_view(value)) {}
  Json(const Dims& values) : Json(array(values)) {}
  template <typename T>
  Json(const std::vector<T>& values) : Json(array(values)) {}
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  // NOLINTEND(google-explicit-constructor)

  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});
  static Json array() { return verbatim("[]"); }

  /// Text that is JSON already.
  static Json verbatim(std::string text);

  Json& set(std::string_view key, const Json& value);  ///< Adds a member to an object.
  Json& push(const Json& value);                       ///< Adds an item to an array.

  const std::string& text() const { return text_; }

 private:
  static Json array(const auto& values) {
    Json result = array();
    for (const auto& value : values) result.push(value);
    return result;
  }

  Json& append(std::string_view prefix, const Json& value);

  std::string text_;
};

/// One line on standard output.
void print_json(const Json& value);

/// The same for an object that starts with a list too long to hold: `item(i)` for each i below
/// `count`, under `key`. The members of `rest`, which must have some, follow it.
void print_json(std::string_view key, std::size_t count,
                const std::function<Json(std::size_t)>& item, const Json& rest);

}  // namespace treefold::cli
