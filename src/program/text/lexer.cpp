#include "program/text/lexer.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace treefold::program {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::string_view no_break_space = "\xC2\xA0";
constexpr std::array<std::string_view, 6> blanks{" ",  "\t",           "\f",
                                                 "\v", no_break_space, byte_order_mark};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_name_part(char c) { return is_letter(c) || is_digit(c); }

std::size_t name_length(std::string_view text) {
  return std::ranges::find_if_not(text, is_name_part) - text.begin();
}

/// Trailing letters and further points count as part of the number, so that "1.5f" is reported as
/// one bad number rather than read as two tokens.
std::size_t number_length(std::string_view text) {
  std::size_t length = 1;
  for (; length < text.size(); ++length) {
    const char c = text[length];
    const bool after_e = text[length - 1] == 'e' || text[length - 1] == 'E';
    if (!is_name_part(c) && c != '.' && !(after_e && (c == '+' || c == '-'))) break;
  }
  return length;
}

std::size_t symbol_length(std::string_view text) {
  for (const std::string_view pair : {"==", "!=", "<=", ">="}) {
    if (text.starts_with(pair)) return 2;
  }
  return std::string_view("+-*/<>=&|~()[],:").find(text[0]) != std::string_view::npos ? 1 : 0;
}

/// Gives advice on syntax that users bring from other languages.
void refuse_foreign_syntax(std::string_view text, Location location) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> advice{{
      {"**", "write x * x, or use exp and log"},
      {"@", "write matmul(x, y)"},
      {"//", "'/' divides, and '#' starts a comment"},
      {"&&", "write '&'"},
      {"||", "write '|'"},
      {";", "a statement ends with its line"},
  }};
  for (const auto& [symbol, instead] : advice) {
    if (!text.starts_with(symbol)) continue;
    fail_at(location, ErrorKind::InvalidFormat, "there is no '{}'; {}", symbol, instead);
  }
  if (text.size() > 1 && text[0] == '.' && is_letter(text[1])) {
    fail_at(location, ErrorKind::InvalidFormat, "there are no methods; write sum(x), not x.sum()");
  }
}

}  // namespace

Lexer::Lexer(std::string_view text) : rest_(text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail_at(location_, ErrorKind::InvalidFormat, "the text is UTF-16 or UTF-32; save it as UTF-8");
  }
  if (text.starts_with(byte_order_mark)) rest_.remove_prefix(byte_order_mark.size());
}

Token Lexer::next() {
  skip_blanks();
  if (rest_.empty() && location_.column == 1) return {TokenKind::EndOfText, {}, location_};
  const char first = rest_.empty() ? '\n' : rest_[0];
  if (first == '#' || first == '\n' || first == '\r') return take_end_of_line();
  if (is_letter(first)) {
    const std::size_t length = name_length(rest_);
    const bool literal = is_literal_word(rest_.substr(0, length));
    return take(literal ? TokenKind::Literal : TokenKind::Name, length);
  }
  refuse_foreign_syntax(rest_, location_);
  if (is_digit(first) || first == '.') {
    const Token token = take(TokenKind::Literal, number_length(rest_));
    if (Literal{std::string(token.text)}.real()) return token;
    fail_at(token.location, ErrorKind::InvalidFormat, "'{}' is not a number that float64 can hold",
            token.text);
  }
  if (const std::size_t length = symbol_length(rest_)) return take(TokenKind::Symbol, length);
  if (first > ' ' && first <= '~') {
    fail_at(location_, ErrorKind::InvalidFormat, "unexpected character '{}'", first);
  }
  fail_at(location_, ErrorKind::InvalidFormat,
          "unexpected byte {:#04x}; outside comments a program is ASCII text",
          static_cast<unsigned char>(first));
}

void Lexer::skip_blanks() {
  const auto is_next = [&](std::string_view blank) { return rest_.starts_with(blank); };
  for (const auto* blank = blanks.begin();
       (blank = std::ranges::find_if(blanks, is_next)) != blanks.end(); ++location_.column) {
    rest_.remove_prefix(blank->size());
  }
}

Token Lexer::take(TokenKind kind, std::size_t length) {
  if (length > max_name_length) {
    fail_at(location_, ErrorKind::InvalidFormat,
            "a name or number has {} characters; the limit is {}", length, max_name_length);
  }
  const Token token{kind, rest_.substr(0, length), location_};
  rest_.remove_prefix(length);
  location_.column += static_cast<int>(length);
  return token;
}

Token Lexer::take_end_of_line() {
  const std::string_view comment = rest_.substr(0, rest_.find_first_of("\r\n"));
  const Token token{TokenKind::EndOfLine, comment.substr(0, comment.find_last_not_of(" \t") + 1),
                    location_};
  rest_.remove_prefix(comment.size());
  if (rest_.starts_with('\r')) rest_.remove_prefix(1);
  if (rest_.starts_with('\n')) rest_.remove_prefix(1);
  location_ = {location_.line + 1, 1};
  return token;
}

bool is_name(std::string_view text) {
  return !text.empty() && is_letter(text[0]) && name_length(text) == text.size() &&
         !is_literal_word(text);
}

}  // namespace treefold::program
