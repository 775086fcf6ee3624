#pragma once

#include <cstdlib>
#include <string>

namespace treefold {

/// The value of an environment variable; empty if it is not set.
inline std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): the library sets none.
  return value == nullptr ? "" : value;
}

}  // namespace treefold
