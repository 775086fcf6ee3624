// What the passes that write one module from another share.
#pragma once

#include <utility>

#include "program/module.hpp"

namespace treefold::program {

/// The statement's function and arguments, with each tensor replaced by `replace(value)`.
template <typename Replace>
Statement with_tensors(const Statement& statement, const Replace& replace) {
  Statement copy{.function = statement.function, .arguments = statement.arguments};
  for (Argument& argument : copy.arguments) {
    argument.location = {};
    if (auto* value = std::get_if<ValueId>(&argument.term)) *value = replace(*value);
  }
  return copy;
}

inline Argument integer_argument(std::string keyword, std::int64_t value) {
  return {Literal{std::to_string(value)}, std::move(keyword)};
}

inline Argument type_argument(std::string keyword, DType type) {
  return {Word{std::string(short_name(type))}, std::move(keyword)};
}

}  // namespace treefold::program
