// What the passes that write one listing from another share.
#pragma once

#include <utility>

#include "ir/listing.hpp"

namespace treefold::parallel {

/// The statement's function and arguments, with each tensor replaced by `replace(value)`.
template <typename Replace>
ir::Statement with_tensors(const ir::Statement& statement, const Replace& replace) {
  ir::Statement copy{.function = statement.function, .arguments = statement.arguments};
  for (ir::Argument& argument : copy.arguments) {
    argument.place = {};
    if (auto* value = std::get_if<ir::ValueId>(&argument.term)) *value = replace(*value);
  }
  return copy;
}

inline ir::Argument integer_argument(std::string keyword, std::int64_t value) {
  return {ir::Literal{std::to_string(value)}, std::move(keyword)};
}

}  // namespace treefold::parallel
