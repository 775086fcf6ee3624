// The edges of the GPU's top-k passes. The conformance suite covers its types and layouts.
#include <gtest/gtest.h>

#include "reference/reference.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "support/tensors.hpp"
#include "treefold/reduce.hpp"

namespace treefold::test {
namespace {

void expect_right(const TensorView& host, std::int64_t k) {
  const auto expected = reference::reduce(Reduction::TopK, host, {.k = k});
  for (const Device device : test_devices()) {
    EXPECT_TRUE(same_bits(expected, reduce(Reduction::TopK, host, {.k = k, .device = device})))
        << "k=" << k << " of " << to_string(host.shape) << " on " << to_string(device);
  }
}

TEST(TopK, TheBestLieInFewGroupsOrInTheShortOnes) {
  // 64 members 313 apart make a group, and the last 32 groups lack one.
  std::vector<Number> values;
  for (int i = 0; i < 20'000; ++i) values.emplace_back(i % 313 * 100 + i / 313);
  expect_right(vector_of(DType::Float32, values), 5);
}

TEST(TopK, TheLeastKeyBeatsMissingMembers) {
  expect_right(vector_of(DType::UInt8, std::vector<Number>(20'001, Number(0))), 128);
}

TEST(TopK, TheBestLieInFewThreads) {
  // Each thread takes every 256th element, so all that the best 64 threads hold reaches the bar.
  std::vector<Number> values;
  for (int i = 0; i < 2048; ++i) values.emplace_back(i % 256 * 100 + i / 256);
  expect_right(vector_of(DType::Float32, values), 64);
}

TEST(TopK, TheLastSpanIsShorterThanK) {
  // 128 members make a group, and the groups fill one span and a little more.
  expect_right(random_tensor({DType::Float32, {128 * (4096 + 3)}}, 1, Values::Special), 64);
}

TEST(TopK, RadixSelectsAmongTiesAndInAShortSpan) {
  for (const Values values : {Values::Ties, Values::Special, Values::Mixed}) {
    for (const int rest : {7, 300, 301}) {
      expect_right(random_tensor({DType::Float32, {2, 32768 + rest}}, rest, values), 300);
    }
  }
}

TEST(TopK, MergesAnOddNumberOfRuns) {
  const Tensor x = random_tensor({DType::Float32, {2, 4 * 2048 + 5}}, 1, Values::Ties);
  for (const int k : {2049, 7000, 4 * 2048 + 5}) expect_right(x, k);
}

}  // namespace
}  // namespace treefold::test
