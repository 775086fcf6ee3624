#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace treefold::gpu {

/// The line of a kernel's source that defines the macro TF_`name`.
template <typename Value>
std::string define(std::string_view name, const Value& value) {
  return fmt::format("#define TF_{} {}\n", name, value);
}

}  // namespace treefold::gpu
