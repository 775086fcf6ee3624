#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "program/module.hpp"

namespace treefold::program {

enum class TokenKind : std::uint8_t { Name, Literal, Symbol, EndOfLine, EndOfText };

struct Token {
  TokenKind kind = TokenKind::EndOfText;
  std::string_view text;  ///< For an end of line, the comment before it.
  Location location;

  bool is(std::string_view symbol) const { return kind == TokenKind::Symbol && text == symbol; }
};

/// Cuts program text into tokens. Every line ends in an `EndOfLine`, the last one too.
class Lexer {
 public:
  explicit Lexer(std::string_view text);

  Token next();

 private:
  void skip_blanks();
  Token take(TokenKind kind, std::size_t length);
  Token take_end_of_line();

  std::string_view rest_;
  Location location_{1, 1};
};

/// Whether the text could name a tensor.
bool is_name(std::string_view text);

}  // namespace treefold::program
