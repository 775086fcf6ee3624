#include "support/json_output.hpp"

#include <cmath>
#include <utility>

#include "support/console.hpp"
#include "support/tensor_text.hpp"
#include "support/text.hpp"

namespace treefold::cli {

std::string json_text(const Json& value) {
  // An indent of 0 is the library's way to a space after each colon, at the price of line breaks.
  return printable_json_line(value.dump(0, ' ', false, Json::error_handler_t::replace));
}

std::string json_string(std::string_view text) {
  if (!is_plain_ascii(text) || text.find('"') != text.npos || text.find('\\') != text.npos) {
    return json_text(text);
  }
  return fmt::format("\"{}\"", text);
}

void print_json(const Json& value) { print_line(json_text(value)); }

void open_object(const Json& before, std::string_view key) {
  std::string text = json_text(before);
  text.pop_back();
  print_text(text + (before.empty() ? "" : ", ") + json_text(key) + ": ");
}

void close_object(const Json& after) {
  print_text((after.empty() ? "" : ", ") + json_text(after).substr(1));
}

void ListPrinter::next() { print_text(std::exchange(empty_, false) ? "[" : ", "); }
void ListPrinter::close() const { print_text(empty_ ? "[]" : "]"); }

void ListPrinter::add(const Json& item) {
  next();
  print_text(json_text(item));
}

void print_result_json(std::string_view name, const TensorView& result, const std::string& file) {
  open_object(spec_json(result.spec(), {{"name", name}}), file.empty() ? "data" : "file");
  file.empty() ? print_json_elements(result) : print_text(json_text(file));
  close_object();
}

Json scalar_json(const Scalar& value) {
  const auto* real = std::get_if<double>(&value);
  if (real != nullptr && !std::isfinite(*real)) return non_finite_name(*real);
  return std::visit([](auto number) { return Json(number); }, value);
}

Json spec_json(const TensorSpec& spec, const Json& more) {
  Json object{{"dtype", to_string(spec.dtype)}, {"shape", spec.shape}};
  object.update(more);
  return object;
}

}  // namespace treefold::cli
