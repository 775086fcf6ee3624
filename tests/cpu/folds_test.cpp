// The kernels that take over a fold's maps, or stop early, on every instruction set.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "backend/cpu/cpu.hpp"
#include "reference/reference.hpp"
#include "support/compare.hpp"
#include "support/coverage.hpp"
#include "support/processor.hpp"
#include "support/tensors.hpp"
#include "treefold/treefold.hpp"

namespace treefold::cpu {
namespace {

using enum Reduction;
using enum DType;

/// Under a slow checker, each call gets the next instruction set in turn.
testing::AssertionResult matches_reference(Reduction op, const TensorView& x,
                                           const ReduceOptions& options) {
  static std::size_t turn = 0;
  const std::vector<Tensor> expected = reference::reduce(op, x, options);
  std::vector<std::string> names = instruction_sets();
  if (test::coverage() == test::Coverage::Smoke) names = {names[turn % names.size()]};
  for (const std::string& name : names) {
    const test::AsProcessor processor(name, ++turn % 4 < 2);
    if (auto same = test::same_bits(expected, reduce(op, x, options)); !same) {
      return same << ' ' << to_string(op) << ' ' << to_string(x.dtype) << to_string(x.shape)
                  << " on " << name;
    }
  }
  return testing::AssertionSuccess();
}

bool mentions(const Plan& plan, const std::string& words) {
  return plan.explain().source.find(words) != std::string::npos;
}

TEST(Folds, LongRowsMayEndAnywhere) {
  for (const std::int64_t steps : {2, 3, 4, 5, 7, 8, 11, 16, 17, 31}) {
    for (const std::int64_t more : {-127, -1, 0, 1, 17, 64}) {
      for (const auto& [op, type] :
           {std::pair(VarMean, BFloat16), {Var, Float64}, {Sum, Float32}, {Prod, Float32}}) {
        const Tensor x =
            test::random_tensor({type, {2, 256 * steps + more}}, 7, test::telling_values(op));
        ASSERT_TRUE(matches_reference(op, x, {.axes = 1}));
      }
    }
  }
}

TEST(Folds, ADotProductReadsBothFactorsWhereTheyLie) {
  const std::vector<test::Storage> others{
      {}, {.steps = {0, 1}}, {.steps = {1, 0}}, {.order = {1, 0}}, {.padding = 24}};
  for (const DType type : {Float32, Float64, Float16, BFloat16}) {
    for (const Dims& shape : {Dims{3, 1501}, Dims{131, 16}, Dims{37, 100}}) {
      const Tensor x = test::random_tensor({type, shape}, 1, test::Values::Moderate);
      const Tensor y = test::random_tensor({type, shape}, 2, test::Values::Moderate);
      for (const test::Storage& storage : others) {
        const Tensor other = test::store(y, storage);
        for (const int axis : {0, 1}) {
          ASSERT_TRUE(matches_reference(Dot, x, {.axes = axis, .other = other}))
              << to_string(storage) << " over " << axis;
        }
      }
      EXPECT_TRUE(mentions(prepare(Dot, x, {.other = y}), "sum of products"));
    }
  }
}

TEST(Folds, NaNsAreSkippedInRegisters) {
  for (const DType type : {Float32, Float64, BFloat16, Float8E5M2, Float8E4M3FN}) {
    const Tensor x = test::random_tensor({type, {35, 601}}, 3, test::Values::Special, 3);
    // A whole row and a whole column of NaNs.
    const int size = size_of(type);
    std::memset(x.view().slice(0, 2, 1).data, 0xff, std::size_t{601} * size);
    for (int row = 0; row < 35; ++row) {
      std::memset(x.view().slice(0, row, 1).slice(1, 40, 1).data, 0xff, size);
    }
    for (const Reduction op : {Sum, Mean, VarMean, Max, Min, ArgMax, MinWithIndex, Any, All}) {
      for (const int axis : {0, 1}) {
        EXPECT_TRUE(matches_reference(op, x, {.axes = axis, .skip_nan = true})) << axis;
      }
    }
  }
  const TensorView x = test::lay_out({Float32, {5000}}, {});
  EXPECT_TRUE(mentions(prepare(Mean, x, {.skip_nan = true}), "fold s1 to its sum of numbers"));
  EXPECT_TRUE(mentions(prepare(Max, x, {.skip_nan = true}), "fold s1 to its greatest number"));
  EXPECT_TRUE(mentions(prepare(Var, x, {.skip_nan = true}), "fold s1 to its moments of numbers"));
  EXPECT_TRUE(mentions(prepare(ArgMin, x, {.skip_nan = true}), "fold s1 to its least number"));
}

/// An op, and a byte that decides its result among other bytes.
struct Decided {
  Reduction op;
  DType type;
  int usual;
  int deciding;
};

const std::vector<Decided> decided{
    {Any, Bool, 0, 2},      {All, Bool, 3, 0},          {Any, UInt8, 0, 128},
    {All, Int8, 255, 0},    {ArgMax, Bool, 0, 1},       {ArgMin, Bool, 2, 0},
    {Max, UInt8, 254, 255}, {ArgMin, Int8, 0x81, 0x80}, {MaxWithIndex, Int8, 126, 127},
    {MinMax, UInt8, 7, 255}};

TEST(Folds, TheFirstDecidingElementIsFoundWhereverItLies) {
  constexpr std::int64_t length = 150'001;
  for (const auto& [op, type, usual, deciding] : decided) {
    for (const std::int64_t first : {0L, 2047L, 2048L, 70'000L, length - 1, length}) {
      const Tensor x = Tensor::empty({type, {length}});
      auto* bytes = static_cast<std::uint8_t*>(x.data());
      std::memset(bytes, usual, length);
      // A later true bool with a greater byte must not win.
      for (std::int64_t i = first; i < length; i += 9001) {
        bytes[i] = type == Bool && deciding != 0 && i > first ? 200 : deciding;
      }
      ASSERT_TRUE(matches_reference(op, x, {.strategy = {{true, true}}, .threads = 3})) << first;
    }
  }
}

TEST(Folds, EachRowAndColumnIsDecidedByItself) {
  for (const auto& [op, type, usual, deciding] : decided) {
    const Tensor x = Tensor::empty({type, {70, 1100}});
    auto* bytes = static_cast<std::uint8_t*>(x.data());
    std::memset(bytes, usual, std::size_t{70} * 1100);
    for (int i = 0; i < 1100; ++i) bytes[i * i % 69 * 1100 + i] = deciding;
    for (const int axis : {0, 1}) {
      for (const bool shared : {false, true}) {
        EXPECT_TRUE(matches_reference(
            op, x, {.axes = axis, .strategy = {{axis == 1, shared}}, .threads = 3}));
      }
    }
  }
}

// Reading on would fault.
TEST(Folds, AnAnswerAtTheStartEndsTheReading) {
  constexpr std::int64_t length = 64 << 20;
  constexpr std::int64_t readable = 64 << 10;
  const std::shared_ptr<void> pages(
      mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
      [](void* start) { munmap(start, length); });
  ASSERT_EQ(mprotect(pages.get(), readable, PROT_READ | PROT_WRITE), 0);
  for (const auto& [op, type, usual, deciding] : decided) {
    if (op == MinMax) continue;
    std::memset(pages.get(), usual, readable);
    static_cast<std::uint8_t*>(pages.get())[1000] = deciding;
    const TensorView x = TensorView::contiguous(pages.get(), type, {length});
    for (const int threads : {1, 3}) {
      EXPECT_TRUE(test::same_bits(reference::reduce(op, x.slice(0, 0, readable)),
                                  reduce(op, x, {.threads = threads})));
    }
  }
}

TEST(Folds, BothWaysOfFindingTheTopKAgreeWithTheReference) {
  int drawn = 0;
  for (const DType type : {Float32, BFloat16, Float64, Float8E4M3FN, Int8, UInt16, Int64, Bool}) {
    for (const auto& [length, k] : {std::pair(1, 1), {8, 8}, {64, 5}, {256, 33}, {257, 2}}) {
      for (const bool use_planes : {false, true}) {
        const int axis = ++drawn % 3 == 0 ? 0 : 1;
        const Tensor x = test::store(
            test::random_tensor({type, axis == 1 ? Dims{71, length} : Dims{length, 71}}, drawn,
                                drawn % 4 < 2 ? test::Values::Special : test::Values::Ties, 3),
            {.byte_swapped = drawn % 5 == 0 && size_of(type) > 1});
        const ReduceOptions options{.axes = axis,
                                    .index_dtype = drawn % 7 < 3 ? Int32 : Int64,
                                    .k = k,
                                    .largest = drawn % 8 < 4,
                                    .strategy = {{.use_planes = use_planes}}};
        ASSERT_TRUE(matches_reference(TopK, x, options)) << drawn;
        // A position of 257 does not fit a lane of one byte.
        const bool by_lanes = !use_planes && (length <= 256 || size_of(type) > 1);
        EXPECT_EQ(mentions(prepare(TopK, x, options), "insert"), by_lanes);
      }
    }
  }
}

}  // namespace
}  // namespace treefold::cpu
