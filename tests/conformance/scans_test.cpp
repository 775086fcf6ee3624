// What is particular to scans. The tests of every op cover their types and options.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>

#include "kinds.hpp"
#include "reference/reference.hpp"
#include "reference/scans.hpp"
#include "suite.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

using enum DType;
using enum Reduction;

constexpr std::array every_scan{CumSum, CumProd, CumMax, CumMin};

/// Between them they have every kind of state, and every size of element.
constexpr std::array<Kernel, 8> scan_kernels{{{CumSum, Float32},
                                              {CumProd, Float32},
                                              {CumMax, Float16},
                                              {CumSum, Float64},
                                              {CumSum, BFloat16},
                                              {CumMin, Int8},
                                              {CumProd, Float64},
                                              {CumSum, Int32}}};

/// Adds a case with the next of those kernels. Every third is reversed, and every fifth masked.
Case& add_scan(std::vector<Case>& cases, const Dims& shape, std::int64_t axis,
               const Storage& storage = {}) {
  const std::size_t turn = cases.size();
  Case& added = cases.emplace_back(
      case_of(scan_kernels[(turn + turn / 8) % scan_kernels.size()], shape, axis, storage));
  added.options.reverse = turn % 3 == 2;
  if (turn % 5 == 4) added.where = shape;
  if (turn % 10 == 4) added.where_values = Values::Sparse;
  return added;
}

TEST(Scans, TheReferenceReducesEachPrefix) {
  constexpr std::int64_t length = 70;
  const Tensor mask = random_tensor({Bool, {4, length}}, 1, Values::Ties);
  for (const Reduction op : every_scan) {
    for (const DType type : {Float32, Float64, BFloat16, Int8, UInt64, Bool}) {
      for (const Values values : {telling_values(op), Values::Special, Values::Ties}) {
        const Tensor x = random_tensor({type, {4, length}}, 2, values, length);
        ReduceOptions options{.axes = 1, .keepdims = true, .skip_nan = values == Values::Special};
        if (values == Values::Ties) options.where = mask;
        const Tensor scanned = reference::reduce(op, x, options)[0];
        for (std::int64_t i = 0; i < length; ++i) {
          if (options.where) options.where = mask.view().slice(1, 0, i + 1);
          const TensorView prefix = x.view().slice(1, 0, i + 1);
          ASSERT_TRUE(same_bits(reference::reduce(reference::reduction_of(op), prefix, options)[0],
                                scanned.view().slice(1, i, 1)))
              << to_string(op) << " " << to_string(type) << " at " << i;
        }
      }
    }
  }
}

TEST(Scans, LengthsAroundPowersOfTwo) {
  std::vector<Case> cases;
  for (std::int64_t power = 2; power <= 1 << 15; power *= 2) {
    for (const std::int64_t length : {power - 1, power, power + 1, power + power / 2}) {
      const std::int64_t rows = 1 + 3000 / length;
      add_scan(cases, {rows, length}, 1);
      if (power <= 1 << 11) add_scan(cases, {length, rows + 7}, 0);
    }
  }
  check(cases, {.samples = 60});
}

TEST(Scans, EveryAxisOfEveryLayout) {
  const std::vector<Storage> storages{{},
                                      {.order = {2, 0, 1}},
                                      {.order = {1, 2, 0}},
                                      {.steps = {-1, -1, -1}},
                                      {.steps = {2, 1, -2}},
                                      {.padding = 8, .offset = 8},
                                      {.padding = 1, .offset = 3}};
  std::vector<Case> cases;
  for (const std::int64_t axis : {0, 1, 2}) {
    for (const Storage& in : storages) {
      for (const Storage& out : storages) add_scan(cases, {3, 41, 48}, axis, in).out = out;
    }
    add_scan(cases, {3, 41, 48}, axis, {.steps = {1, 0, 1}});
    add_scan(cases, {3, 41, 48}, axis, {.steps = {0, 1, 0}});
    add_scan(cases, {3, 41, 48}, axis, {.byte_swapped = true});
  }
  check(cases, {.samples = 40});
}

// Threads and blocks share these, and on a GPU the columns' tiles have numbers of several digits.
TEST(Scans, LongRowsAndColumns) {
  std::vector<Case> cases;
  for (int i = 0; i < 2; ++i) {
    add_scan(cases, {100'003}, 0);
    add_scan(cases, {3, 40'000}, 1);
    add_scan(cases, {9001, 32}, 0);
    add_scan(cases, {2, 9000, 3}, 1);
    add_scan(cases, {600, 300}, 0);
  }
  check(cases, {.samples = 10});
}

TEST(Scans, EveryTuningCandidate) {
  std::vector<Case> cases;
  for (const Geometry& geometry : {Geometry{{2, 20'000}, 1}, {{700, 40}, 0}, {{300, 12}, 1}}) {
    add_scan(cases, geometry.shape, geometry.axis);
  }
  check(cases, {.samples = 3, .all_configs = true});
}

TEST(Scans, ProductsThatLeaveTheRangeAndReturn) {
  std::vector<Case> cases;
  for (const DType type : {Float32, Float64}) {
    for (const Values values : {Values::Mixed, Values::Moderate, Values::Spiky, Values::Tiny}) {
      for (const Geometry& geometry : {Geometry{{20, 700}, 1}, {{300, 40}, 0}}) {
        cases.push_back({CumProd, type, geometry.shape, {.axes = geometry.axis}, {}, values});
      }
    }
  }
  check(cases, {.samples = 8});
}

// The exponent passes -2^31 on the way, and a GPU's tiles have numbers of two digits.
TEST(Scans, AVeryLongRowHasTheBitsOfItsReductions) {
  constexpr std::int64_t half = 2'200'000;
  const Tensor x = Tensor::empty({Float64, {2 * half}});
  for (std::int64_t i = 0; i < 2 * half; ++i) {
    x.data<double>()[i] =
        (1 + static_cast<double>(i % 1001 - 500) * 1e-7) * (i < half ? 0x1p-1000 : 0x1p1000);
  }
  for (const Device device : test_devices()) {
    const Tensor products = cumprod(x, {.device = device});
    for (const std::int64_t i : {0L, 1L, half, 2 * half - 3, 2 * half - 2, 2 * half - 1}) {
      EXPECT_TRUE(same_bits(prod(x.view().slice(0, 0, i + 1), {.keepdims = true}),
                            products.view().slice(0, i, 1)))
          << to_string(device) << " at " << i;
    }
    EXPECT_NEAR(products.data<double>()[2 * half - 1], 1, 0.5);
  }
}

TEST(Scans, ASumOfProbabilitiesNeverDecreases) {
  std::vector<Number> values = read_numbers(random_tensor({Float32, {50'000}}, 1));
  for (Number& value : values) value = std::abs(value);
  EXPECT_TRUE(std::ranges::is_sorted(read_numbers(cumsum(vector_of(Float32, values)))));
}

TEST(Scans, RefuseWhatTheyCannotDo) {
  const Tensor x = random_tensor({Float32, {4, 8}}, 1);
  EXPECT_TRUE(fails_with(ErrorKind::InvalidAxis, "cumsum: runs along one axis of shape [4, 8]",
                         [&] { cumsum(x, {.axes = {0, 1}}); }));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "`reverse` does not apply",
                         [&] { sum(x, {.reverse = true}); }));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument,
                         "cummax: this op cannot be computed from pieces",
                         [&] { partial(CumMax, x, 0, {.axes = 0}); }));
}

}  // namespace
}  // namespace treefold::test
