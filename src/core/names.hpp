#pragma once

#include <span>
#include <string_view>

#include "treefold/error.hpp"

namespace treefold {

/// The place of `name` in `names`. Otherwise throws an error of `kind` that lists the choices, such
/// as: unknown strategy "warp"; use unit, plane, shared or shared-plane.
int find_name(std::string_view what, std::string_view name, std::span<const std::string_view> names,
              ErrorKind kind = ErrorKind::InvalidArgument);

}  // namespace treefold
