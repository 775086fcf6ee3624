// The numbers, truth values and type names of program text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "treefold/view.hpp"

namespace treefold::program {

/// A number, `true` or `false`. It has no type until it meets a tensor, so it stays text.
struct Literal {
  std::string text;

  /// Each gives nothing if the literal is of another kind or out of range.
  std::optional<double> real() const;
  std::optional<std::int64_t> integer() const;
  std::optional<bool> flag() const;

  /// The literal as a bool or an integer type, sign-extended to 64 bits.
  std::optional<std::uint64_t> bits(DType type) const;

  bool fits(DType type) const;
};

/// The shortest text that reads back as `value`, and never as an integer.
Literal real_literal(double value);

/// Whether the word is `true`, `false`, `inf` or `nan`.
bool is_literal_word(std::string_view word);

/// "f32", "bf16", "u8".
std::string_view short_name(DType type);

/// "f32[8, 4096]".
std::string short_name(const TensorSpec& spec);

/// Reads a short name, or a long one such as "float32". Throws if it is neither.
DType parse_type(std::string_view name);

}  // namespace treefold::program
