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
  // A group is every 32nd vector of a tile. The row ends inside a vector of its last tile.
  std::vector<Number> one_group;
  std::vector<Number> rising;
  for (int i = 0; i < 20'001; ++i) {
    one_group.emplace_back(i / 4 % 32 * 100'000 + i);
    rising.emplace_back(i);
  }
  expect_right(vector_of(DType::Float32, one_group), 5);
  expect_right(vector_of(DType::Float32, rising), 5);
}

TEST(TopK, TheLeastKeyBeatsMissingMembers) {
  expect_right(vector_of(DType::UInt8, std::vector<Number>(20'001, Number(0))), 128);
}

TEST(TopK, TheLongestRowWhoseIndicesHave16Bits) {
  std::vector<Number> rising;
  for (int i = 0; i < 32768; ++i) rising.emplace_back(i / 3 - 20'000);
  for (const int k : {5, 300}) expect_right(vector_of(DType::Int16, rising), k);
}

TEST(TopK, AShortRowIsFilteredInShorterVectors) {
  expect_right(random_tensor({DType::BFloat16, {37, 61}}, 1, Values::Special), 15);
}

TEST(TopK, TheBestLieInFewThreads) {
  // Of 128 threads on CUDA and 256 elsewhere, each takes neighbours and what lies 512 or 1024 on,
  // so nearly all that the best 64 hold reaches the bar.
  std::vector<Number> values;
  for (int i = 0; i < 2048; ++i) values.emplace_back(i / 4 % 128 * 10'000 + i);
  expect_right(vector_of(DType::Float32, values), 64);
}

TEST(TopK, TheLastSpanIsShorterThanK) {
  // 128 members make a group, and the groups fill one span and a little more.
  expect_right(random_tensor({DType::Float32, {128 * (8192 + 3)}}, 1, Values::Special), 64);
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
