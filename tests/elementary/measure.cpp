// Prints the largest errors of the elementary functions, over every float32 and over 2^28
// samples of float64.
#include <cstdio>
#include <future>
#include <vector>

#include "error.hpp"

namespace {

using treefold::test::WorstError;

constexpr int shares = 32;

template <typename Measure>
void report(std::string_view name, const char* type, Measure measure) {
  std::vector<std::future<WorstError>> results;
  results.reserve(shares);
  for (int share = 0; share < shares; ++share) {
    results.push_back(std::async(std::launch::async, measure, share));
  }
  WorstError worst;
  for (auto& result : results) worst.include(result.get());
  std::printf("%-4.*s %s: %.3f ulp at %a\n", static_cast<int>(name.size()), name.data(), type,
              worst.ulps, worst.input);
  std::fflush(stdout);
}

}  // namespace

int main() {
  for (const auto& function : treefold::test::elementary_functions()) {
    report(function.name, "float32",
           [&](int share) { return function.sweep_float32(share, shares); });
    report(function.name, "float64",
           [&](int share) { return function.sample_float64(share, (1 << 28) / shares); });
  }
}
