#pragma once

#include <string_view>

namespace treefold {

/// Prints `message` on standard error, unless this process has already warned about `topic`.
void warn_once(std::string_view topic, std::string_view message);

}  // namespace treefold
