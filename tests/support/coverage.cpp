#include "coverage.hpp"

#include <stdexcept>
#include <string>

#include "core/environment.hpp"

namespace treefold::test {

Coverage coverage() {
  const std::string name = environment_variable("TREEFOLD_TEST_COVERAGE");
  if (name == "smoke") return Coverage::Smoke;
  if (name == "sample" || name.empty()) return Coverage::Sample;
  if (name == "full") return Coverage::Full;
  throw std::invalid_argument("TREEFOLD_TEST_COVERAGE must be smoke, sample or full, not " + name);
}

bool may_skip() {
  const std::string required = environment_variable("TREEFOLD_REQUIRE_FRAMEWORKS");
  return required.empty() || required == "0";
}

}  // namespace treefold::test
