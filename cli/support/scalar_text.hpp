#pragma once

#include <fmt/core.h>

#include <cmath>
#include <string>
#include <variant>

#include "support/json.hpp"
#include "treefold/audit.hpp"

namespace treefold::cli {

/// Six digits of a float, or all of an integer: for tables.
inline std::string scalar_text(const Scalar& value) {
  if (const auto* real = std::get_if<double>(&value)) {
    return std::isnan(*real) ? "nan" : fmt::format("{:.6g}", *real);
  }
  return std::visit([](auto integer) { return std::to_string(integer); }, value);
}

inline Json scalar_json(const Scalar& value) {
  return std::visit([](auto number) { return Json(number); }, value);
}

}  // namespace treefold::cli
