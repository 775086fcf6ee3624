#pragma once

#include <string_view>

namespace treefold {

/// The library's version, "MAJOR.MINOR.PATCH".
std::string_view version();

}  // namespace treefold
