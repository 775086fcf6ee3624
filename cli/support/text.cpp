#include "support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <clocale>
#include <cmath>
#include <cwchar>

namespace treefold::cli {
namespace {

struct Character {
  std::string_view bytes;
  char32_t code = 0;
  bool valid = false;  ///< If not, it is one byte.
};

/// Takes the first character off UTF-8 text.
Character take_character(std::string_view& text) {
  constexpr std::array<char32_t, 5> least_by_size{0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  Character result{text.substr(0, 1), lead, size == 0};
  if (size >= 2 && size <= std::min<std::size_t>(4, text.size())) {
    char32_t code = lead & (0x7f >> size);
    bool continued = true;
    for (const char byte : text.substr(1, size - 1)) {
      continued = continued && (byte & 0xc0) == 0x80;
      code = code << 6 | (byte & 0x3f);
    }
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    if (continued && code >= least_by_size[size] && code <= 0x10ffff && !surrogate) {
      result = {text.substr(0, size), code, true};
    }
  }
  text.remove_prefix(result.bytes.size());
  return result;
}

/// C0 and C1 controls, line separators, and the marks and overrides of writing direction.
bool is_control(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
         code == 0x200f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

template <typename Float>
std::string shortest(Float value) {
  if (std::isnan(value)) return "nan";
  const std::string text = fmt::format("{}", value);
  return text.find_first_not_of("-0123456789") == text.npos ? text + ".0" : text;
}

}  // namespace

bool is_plain_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte <= '~'; });
}

std::string printable(std::string_view text) {
  if (is_plain_ascii(text)) return std::string(text);
  std::string result;
  while (!text.empty()) {
    const auto [bytes, code, valid] = take_character(text);
    if (valid && !is_control(code)) {
      result += bytes;
    } else if (bytes.size() == 1) {
      result += fmt::format("\\x{:02x}", std::uint32_t{code});
    } else {
      result += fmt::format("\\u{:04x}", std::uint32_t{code});
    }
  }
  return result;
}

std::string printable_json_line(std::string_view json) {
  std::string result;
  while (!json.empty()) {
    const Character next = take_character(json);
    if (next.code == '\n') {
      if (result.ends_with(',')) result += ' ';
    } else if (is_control(next.code)) {
      result += fmt::format("\\u{:04x}", std::uint32_t{next.code});
    } else {
      result += next.bytes;
    }
  }
  return result;
}

std::size_t display_width(std::string_view text) {
  if (is_plain_ascii(text)) return text.size();
  // wcwidth needs a Unicode locale, which the rest of the process must not get.
  static const locale_t unicode = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = ::uselocale(unicode);
  std::size_t width = 0;
  while (!text.empty()) {
    const int columns = ::wcwidth(static_cast<wchar_t>(take_character(text).code));
    width += columns < 0 ? 1 : columns;
  }
  ::uselocale(before);
  return width;
}

std::string float_text(double value) { return shortest(value); }
std::string float_text(float value) { return shortest(value); }

const char* non_finite_name(double value) {
  if (std::isnan(value)) return "NaN";
  return value > 0 ? "Infinity" : "-Infinity";
}

std::string scalar_text(const Scalar& value) {
  if (const auto* real = std::get_if<double>(&value)) {
    return std::isnan(*real) ? "nan" : fmt::format("{:.6g}", *real);
  }
  return std::visit([](auto integer) { return std::to_string(integer); }, value);
}

std::string joined(std::span<const std::string> names) {
  std::string text;
  for (const std::string& name : names) text.append(text.empty() ? "" : ", ").append(name);
  return text;
}

std::string bytes_text(std::int64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const int unit = bytes <= 0 ? 0 : (std::bit_width(static_cast<std::uint64_t>(bytes)) - 1) / 10;
  const double scaled = std::ldexp(static_cast<double>(bytes), -10 * unit);
  return fmt::format("{:.{}f} {}", scaled, unit == 0 ? 0 : 1, units[unit]);
}

std::string count_text(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace treefold::cli
