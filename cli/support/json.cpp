#include "support/json.hpp"

#include <cmath>

#include "support/console.hpp"
#include "support/text.hpp"

namespace treefold::cli {
namespace {

std::string number(auto value) {
  if (std::isnan(value)) return "\"NaN\"";
  if (std::isinf(value)) return value > 0 ? "\"Infinity\"" : "\"-Infinity\"";
  return float_text(value);
}

}  // namespace

Json::Json(double value) : text_(number(value)) {}
Json::Json(float value) : text_(number(value)) {}
Json::Json(std::string_view value) : text_(json_string(value)) {}

Json Json::verbatim(std::string text) {
  Json result;
  result.text_ = std::move(text);
  return result;
}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json result = verbatim("{}");
  for (const auto& [key, value] : members) result.set(key, value);
  return result;
}

Json& Json::set(std::string_view key, const Json& value) {
  return append(json_string(key) + ": ", value);
}

Json& Json::push(const Json& value) { return append("", value); }

Json& Json::append(std::string_view prefix, const Json& value) {
  const char closer = text_.back();
  text_.pop_back();
  text_.append(text_.size() > 1 ? ", " : "").append(prefix).append(value.text_).push_back(closer);
  return *this;
}

void print_json(const Json& value) { print_line(value.text()); }

void print_json(std::string_view key, std::size_t count,
                const std::function<Json(std::size_t)>& item, const Json& rest) {
  print_text("{" + json_string(key) + ": [");
  for (std::size_t i = 0; i < count; ++i) print_text((i > 0 ? ", " : "") + item(i).text());
  print_line("], " + rest.text().substr(1));
}

}  // namespace treefold::cli
