// Rows that overflow or underflow on the way, which back ends redo after an alarm.
#include <gtest/gtest.h>

#include "kinds.hpp"
#include "suite.hpp"

namespace treefold::test {
namespace {

using enum DType;
using enum Reduction;

constexpr std::array ops{Mean, Norm, Var, Std, VarMean, Prod, RmsNorm, LayerNorm};
constexpr std::array types{Float32, BFloat16, Float64};

/// With `Spiky` and `Flat`, some rows raise the alarm and their neighbours do not.
constexpr std::array kinds{Values::Huge, Values::Tiny, Values::Spiky, Values::Flat};

/// Adds every op with every kind of values. The types take turns.
void add_cases(std::vector<Case>& cases, const Dims& shape, const Axes& axes,
               const Storage& storage = {}) {
  for (const Reduction op : ops) {
    for (const Values values : kinds) {
      const std::size_t turn = cases.size() + cases.size() / (ops.size() * kinds.size());
      Case& test_case =
          cases.emplace_back(case_of({op, types[turn % types.size()]}, shape, axes, storage));
      test_case.values = values;
      if (is_norm_layer(op) && turn % 2 == 0) test_case.options.eps = 0;
      if (is_norm_layer(op) && turn % 5 == 0) test_case.weight = true;
      if (takes_where(op) && turn % 5 == 0) test_case.where = shape;
    }
  }
}

TEST(Range, WholeRows) {
  std::vector<Case> cases;
  for (const auto& [shape, axis] : small_geometries) add_cases(cases, shape, axis);
  add_cases(cases, {70, 100}, 1);
  check(cases, {.samples = 4});
}

TEST(Range, SplitRows) {
  std::vector<Case> cases;
  for (const auto& [shape, axis] : long_geometries) add_cases(cases, shape, axis);
  check(cases, {.samples = 3});
}

TEST(Range, SeveralAxes) {
  std::vector<Case> cases;
  add_cases(cases, {5, 6, 37}, {0, 2});
  add_cases(cases, {77, 301}, {0, 1}, {.order = {1, 0}});
  add_cases(cases, {11, 2049}, {0, 1}, {.order = {1, 0}});
  check(cases, {.samples = 2});
}

}  // namespace
}  // namespace treefold::test
