// Shows that the suite can fail: its data tells the canonical tree from the usual wrong orders.
#include <gtest/gtest.h>

#include <functional>
#include <numeric>

#include "reference/rows.hpp"
#include "trial.hpp"

namespace treefold::test {
namespace {

using Terms = std::vector<float>;

float tree(const Terms& terms) { return reference::tree(terms, std::plus<>()); }
float left_fold(const Terms& terms) { return std::accumulate(terms.begin(), terms.end(), -0.0F); }

float strided_accumulators(const Terms& terms) {
  Terms lanes(8, -0.0F);
  for (std::size_t i = 0; i < terms.size(); ++i) lanes[i % lanes.size()] += terms[i];
  return tree(lanes);
}

float peeled_for_alignment(const Terms& terms) {
  return terms.front() + tree(Terms(terms.begin() + 1, terms.end()));
}

float halved_recursively(const Terms& terms) {
  if (terms.size() == 1) return terms.front();
  const auto middle = terms.begin() + std::ssize(terms) / 2;
  return halved_recursively({terms.begin(), middle}) + halved_recursively({middle, terms.end()});
}

/// Whether the suite passes the CPU when the expected sums come from `order`.
bool passes(DType type, std::int64_t length, float (*order)(const Terms&)) {
  Problem problem =
      make_problem({Reduction::Sum, type, {32, length}, {.axes = 1, .dtype = DType::Float32}});
  const std::vector<Number> x = read_numbers(problem.x);
  std::vector<Number> sums;
  for (auto row = x.begin(); row != x.end(); row += length)
    sums.push_back(order(Terms(row, row + length)));
  problem.expected = {vector_of(DType::Float32, sums)};
  const Target cpu;
  return !run({&problem, &cpu});
}

TEST(Order, OnlyTheCanonicalTreePasses) {
  for (const DType type : {DType::Float32, DType::Float16, DType::BFloat16}) {
    for (const std::int64_t length : {49, 300, 5000}) {
      SCOPED_TRACE(std::string(to_string(type)) + " " + std::to_string(length));
      EXPECT_TRUE(passes(type, length, tree));
      for (const auto wrong :
           {left_fold, strided_accumulators, peeled_for_alignment, halved_recursively}) {
        EXPECT_FALSE(passes(type, length, wrong));
      }
    }
  }
}

TEST(Order, TheReferenceBuildsTheDocumentedTree) {
  const auto join = [](const std::string& a, const std::string& b) { return "(" + a + b + ")"; };
  EXPECT_EQ(reference::tree<std::string>({"0", "1", "2", "3", "4", "5", "6"}, join),
            "(((01)(23))((45)6))");
  EXPECT_EQ(reference::tree<std::string>({"0", "1", "2", "3", "4"}, join), "(((01)(23))4)");
}

}  // namespace
}  // namespace treefold::test
