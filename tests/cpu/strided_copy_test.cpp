#include "backend/cpu/layout/strided_copy.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <vector>

namespace treefold::cpu {
namespace {

/// Where one side of a copy lies in a buffer that has no bytes to spare.
struct Side {
  std::vector<std::int64_t> strides;
  std::int64_t start = 0;
  std::int64_t bytes = 0;
};

class RandomCopies {
 public:
  /// Mostly short axes, and one that is long enough for vectors.
  std::vector<std::int64_t> counts() {
    std::vector<std::int64_t> all(pick(1, 4));
    for (std::int64_t& count : all) count = pick(2, pick(0, 1) == 0 ? 5 : 18);
    const std::int64_t others = std::reduce(all.begin() + 1, all.end(), 1L, std::multiplies());
    all.front() = pick(2, std::clamp(4000 / others, 2L, 150L));
    return all;
  }

  /// The axes in any order. Some are reversed, and some have gaps between or after their indices.
  Side side(std::span<const std::int64_t> counts, std::int64_t size) {
    std::vector<std::size_t> order(counts.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    Side side{.strides = std::vector<std::int64_t>(counts.size()), .bytes = size};
    for (std::int64_t stride = size; const std::size_t axis : order) {
      if (pick(0, 5) == 0) stride *= 2;
      if (pick(0, 5) == 0) stride += pick(0, 3) == 0 ? 1 : pick(1, 3) * size;
      const std::int64_t reach = (counts[axis] - 1) * stride;
      const bool is_reversed = pick(0, 7) == 0;
      side.strides[axis] = is_reversed ? -stride : stride;
      side.start += is_reversed ? reach : 0;
      side.bytes += reach;
      stride *= counts[axis];
    }
    return side;
  }

  std::vector<std::byte> bytes(std::int64_t count) {
    std::vector<std::byte> all(count);
    for (std::uint64_t state = random_(); std::byte & byte : all) {
      state += 0x9e3779b97f4a7c15;
      byte = static_cast<std::byte>(state >> 56);
    }
    return all;
  }

 private:
  std::int64_t pick(std::int64_t least, std::int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }

  std::minstd_rand random_{5};
};

void copy_by_element(std::byte* to, const std::byte* from, std::span<const CopyAxis> axes,
                     std::size_t size) {
  if (axes.empty()) {
    std::memcpy(to, from, size);
    return;
  }
  for (std::int64_t i = 0; i < axes[0].count; ++i) {
    copy_by_element(to + i * axes[0].to, from + i * axes[0].from, axes.subspan(1), size);
  }
}

ShuffleKernel watched_shuffle = nullptr;
bool has_shuffled = false;

void watch_shuffle(std::byte* to, const std::byte* from, const Shuffle& shuffle, CopyAxis a,
                   CopyAxis b, Prefetcher& prefetcher) {
  has_shuffled = true;
  watched_shuffle(to, from, shuffle, a, b, prefetcher);
}

TEST(StridedCopy, ACopyWritesItsElementsAndNoOthers) {
  for (const InstructionSet& isa : supported_instruction_sets()) {
    for (const int size : {1, 2, 4, 8}) {
      Copier copier(isa, size);
      watched_shuffle = copier.shuffle;
      if (copier.shuffle != nullptr) copier.shuffle = watch_shuffle;
      int shuffled = 0;
      RandomCopies copies;
      for (int trial = 0; trial < 500; ++trial) {
        const std::vector<std::int64_t> counts = copies.counts();
        const Side to = copies.side(counts, size);
        const Side from = copies.side(counts, size);
        std::vector<CopyAxis> axes;
        std::string name = fmt::format("{}, {} bytes:", isa.name, size);
        for (std::size_t i = 0; i < counts.size(); ++i) {
          axes.push_back({counts[i], to.strides[i], from.strides[i]});
          name += fmt::format(" {} to {} from {};", counts[i], to.strides[i], from.strides[i]);
        }
        const std::vector<std::byte> source = copies.bytes(from.bytes);
        std::vector<std::byte> actual = copies.bytes(to.bytes);
        std::vector<std::byte> expected = actual;
        copy_by_element(&expected[to.start], &source[from.start], axes, size);

        Prefetcher prefetcher;
        has_shuffled = false;
        strided_copy(copier, &actual[to.start], &source[from.start], axes, prefetcher);
        ASSERT_TRUE(actual == expected) << name;
        shuffled += has_shuffled ? 1 : 0;
      }
      EXPECT_EQ(shuffled > 0, copier.shuffle != nullptr) << isa.name << ' ' << size;
    }
  }
}

}  // namespace
}  // namespace treefold::cpu
