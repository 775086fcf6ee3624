#include "program/literals.hpp"

#include <charconv>
#include <cmath>
#include <utility>

#include "core/fail.hpp"
#include "core/float_environment.hpp"
#include "numerics/types.hpp"

namespace treefold::program {
namespace {

template <typename T>
std::optional<T> read_whole(std::string_view text) {
  T value{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

}  // namespace

std::optional<double> Literal::real() const {
  const DefaultFloatEnvironment environment;
  return read_whole<double>(text);
}

std::optional<std::int64_t> Literal::integer() const { return read_whole<std::int64_t>(text); }

std::optional<bool> Literal::flag() const {
  if (text != "true" && text != "false") return std::nullopt;
  return text == "true";
}

std::optional<std::uint64_t> Literal::bits(DType type) const {
  if (type == DType::Bool) return flag();
  if (type == DType::UInt64) return read_whole<std::uint64_t>(text);
  const auto highest = static_cast<std::int64_t>(numerics::highest_bits(type));
  const std::int64_t lowest = is_signed_integer(type) ? -highest - 1 : 0;
  const auto value = integer();
  if (!value || *value < lowest || *value > highest) return std::nullopt;
  return static_cast<std::uint64_t>(*value);
}

bool Literal::fits(DType type) const {
  if (!is_float(type)) return bits(type).has_value();
  const std::optional<double> value = real();
  return value && !numerics::overflows(type, *value);
}

Literal real_literal(double value) {
  if (std::isnan(value)) return {"nan"};
  std::string text = fmt::format("{}", value);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return {std::move(text)};
}

bool is_literal_word(std::string_view word) {
  return word == "true" || word == "false" || word == "inf" || word == "nan";
}

std::string_view short_name(DType type) { return dtype_info(type).short_name; }

std::string short_name(const TensorSpec& spec) {
  return std::string(short_name(spec.dtype)) + to_string(spec.shape);
}

DType parse_type(std::string_view name) {
  for (const DType type : all_dtypes) {
    if (name == short_name(type) || name == to_string(type)) return type;
  }
  fail(
      ErrorKind::InvalidType,
      "'{}' is not a type; use f64, f32, f16, bf16, f8e4m3fn, f8e5m2, i8 to i64, u8 to u64 or bool",
      name);
}

}  // namespace treefold::program
