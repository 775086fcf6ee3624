// What --json prints: one line of strict JSON, whose members keep their order.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "treefold/audit.hpp"

namespace treefold::cli {

using Json = nlohmann::ordered_json;

std::string json_text(const Json& value);

/// `json_text` of a string, and much faster if that has nothing to escape.
std::string json_string(std::string_view text);

void print_json(const Json& value);

/// These print a document that is too large to hold, in pieces. `open_object` prints the members of
/// `before` and then `key`. The caller prints that key's value, and `close_object` adds `after`.
void open_object(const Json& before, std::string_view key);
void close_object(const Json& after = Json::object());

/// The brackets and commas of a list whose items the caller prints, each after `next`.
class ListPrinter {
 public:
  void next();
  void add(const Json& item);  ///< `next`, and then the item.
  void close() const;

 private:
  bool empty_ = true;
};

/// Prints the object for a result: with the `file` that it was saved to, or if that is empty, with
/// its elements as "data".
void print_result_json(std::string_view name, const TensorView& result, const std::string& file);

/// JSON has no NaN or infinity, so those become the strings "NaN", "Infinity" and "-Infinity".
Json scalar_json(const Scalar& value);

/// {"dtype": ..., "shape": [...]}, followed by the members of `more`.
Json spec_json(const TensorSpec& spec, const Json& more = Json::object());

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace treefold::cli
