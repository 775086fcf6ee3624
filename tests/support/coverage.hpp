#pragma once

#include <cstdint>

namespace treefold::test {

enum class Coverage : std::uint8_t {
  Smoke,   ///< Samples on every device, for slow checkers.
  Sample,  ///< Everything on the CPU, and samples where each kernel must be compiled.
  Full,
};

/// What `TREEFOLD_TEST_COVERAGE` asks for.
Coverage coverage();

/// False under `TREEFOLD_REQUIRE_FRAMEWORKS`, where a missing optional library is a failure.
bool may_skip();

}  // namespace treefold::test
