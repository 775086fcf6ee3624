// Shapes, strides, alignments and schedules.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "kinds.hpp"
#include "suite.hpp"

namespace treefold::test {
namespace {

using enum DType;
using enum Reduction;

constexpr Kernel float_sum = distinct_kernels[0];

/// The float32 sum, and one of the other `distinct_kernels`, which take turns.
void add_two(std::vector<Case>& cases, const Dims& shape, const Axes& axes,
             const Storage& storage = {}) {
  const Kernel& other = distinct_kernels[1 + cases.size() / 2 % (distinct_kernels.size() - 1)];
  cases.push_back(case_of(float_sum, shape, axes, storage));
  cases.push_back(case_of(other, shape, axes, storage));
}

void add_all(std::vector<Case>& cases, const Dims& shape, const Axes& axes,
             const Storage& storage = {}) {
  for (const Kernel& kernel : distinct_kernels)
    cases.push_back(case_of(kernel, shape, axes, storage));
}

Dims axes_in(unsigned subset) {
  Dims axes;
  for (int axis = 0; subset >> axis != 0; ++axis) {
    if ((subset >> axis & 1U) != 0) axes.push_back(axis);
  }
  return axes;
}

TEST(Layouts, EveryAxisSubsetOfEveryTranspose) {
  std::vector<Case> cases;
  for (const Dims& shape : {Dims{67, 130}, Dims{8, 16, 32}, Dims{5, 33, 18}, Dims{3, 4, 7, 9}}) {
    Dims order = shape;
    std::iota(order.begin(), order.end(), 0);
    do {
      for (unsigned subset = 0; subset < 1U << shape.size(); ++subset) {
        add_two(cases, shape, axes_in(subset), {.order = order});
      }
    } while (std::next_permutation(order.begin(), order.end()));
  }
  check(cases, {.samples = 7});
}

TEST(Layouts, EveryShortLength) {
  std::vector<Case> cases;
  for (std::int64_t length = 1; length <= 70; ++length) {
    add_two(cases, {length % 2 == 0 ? 515 : 77, length}, 1);
    add_two(cases, {length, 77}, 0);
    add_two(cases, {523, length}, 0);
  }
  check(cases, {.samples = 4});
}

TEST(Layouts, LengthsAroundPowersOfTwo) {
  std::vector<Case> cases;
  for (std::int64_t power = 128; power <= 1 << 17; power *= 2) {
    for (const std::int64_t length : {power - 1, power, power + 1, power + power / 2 + 8}) {
      add_two(cases, {length}, 0);
      if (power <= 1 << 15) add_two(cases, {3, length}, 1);
      if (power <= 1 << 12) add_two(cases, {length, 20}, 0);
    }
  }
  check(cases, {.samples = 4});
}

TEST(Layouts, LargeTensors) {
  std::vector<Case> cases;
  const std::vector<Geometry> geometries{
      {{(1 << 21) + 77}, 0}, {{3, 300'001}, 1},  {{300'001, 3}, 0}, {{300'001, 3}, 1},
      {{3, 300'001}, 0},     {{1100, 1024}, 1},  {{1100, 1024}, 0}, {{20, 50'257}, 1},
      {{20'000, 49}, 1},     {{8, 4100, 32}, 1}, {{140, 8192}, 1},  {{16'400, 64}, 0}};
  for (const auto& [shape, axis] : geometries) add_two(cases, shape, axis);
  add_two(cases, {16, 12, 56, 56}, {0, 2, 3});
  add_two(cases, {700, 1030}, {0, 1}, {.order = {1, 0}});
  add_two(cases, {1024, 512}, {0, 1}, {.order = {1, 0}});
  check(cases, {.samples = 3});
}

// The last reduced axis is odd and does not merge, so vectors of positions cross its end.
TEST(Layouts, OddLastAxes) {
  std::vector<Case> cases;
  for (const std::int64_t last : {3, 5, 9, 14, 49, 253}) {
    add_two(cases, {7, 3, last}, {0, 2});
    add_two(cases, {41, 2, 11, last}, {0, 2, 3}, {.padding = 8});
  }
  check(cases, {.samples = 3});
}

// The densest axis is reduced before others, whose lengths decide how it can be read.
TEST(Layouts, TransposedRows) {
  std::vector<Case> cases;
  for (const std::int64_t stretch : {8, 32, 64, 128, 192, 512, 4096, 1000, 77}) {
    add_two(cases, {45, stretch}, {0, 1}, {.order = {1, 0}});
    add_two(cases, {3, 300, stretch}, {1, 2}, {.order = {0, 2, 1}});
    add_two(cases, {3, 20, 4, stretch}, {0, 1, 2, 3}, {.order = {2, 0, 3, 1}});
  }
  check(cases, {.samples = 6});
}

TEST(Layouts, SlicedReversedAndBroadcast) {
  std::vector<Case> cases;
  for (const Dims& shape : {Dims{37, 264}, Dims{1030, 6}}) {
    for (const std::int64_t outer : {1, 3, -1, 0}) {
      for (const std::int64_t inner : {1, 2, -1, -3, 0}) {
        for (const Axes& axes : {Axes(0), Axes(1), Axes{0, 1}}) {
          add_two(cases, shape, axes, {.steps = {outer, inner}});
        }
      }
    }
  }
  check(cases, {.samples = 4});
}

TEST(Layouts, UnalignedAndByteSwapped) {
  std::vector<Case> cases;
  for (const auto& [shape, axis] : small_geometries) {
    for (const int bytes : {1, 2, 4, 8}) {
      add_all(cases, shape, axis, {.offset = bytes});
      add_all(cases, shape, axis, {.padding = bytes});
    }
    add_all(cases, shape, axis, {.byte_swapped = true});
    cases.push_back(
        {TopK, Float32, shape, {.axes = axis, .k = 3}, {.offset = 1, .byte_swapped = true}});
  }
  for (const auto& [shape, axis] : long_geometries) {
    for (const int bytes : {3, 4, 8}) add_two(cases, shape, axis, {.offset = bytes});
  }
  for (const DType type : all_dtypes) {
    cases.push_back({Max, type, {9, 300}, {.axes = 1}, {.offset = 1, .byte_swapped = true}});
  }
  check(cases, {.samples = 4});
}

TEST(Layouts, StridedResults) {
  const std::vector<Storage> layouts{{.order = {2, 1, 0}},  {.steps = {-1, 2, 3}},
                                     {.steps = {1, 1, -1}}, {.padding = 1},
                                     {.offset = 1},         {.offset = 8}};
  std::vector<Case> cases;
  for (const Storage& out : layouts) {
    for (const Reduction op : {Sum, MinWithIndex, TopK, LayerNorm}) {
      for (const std::int64_t axis : {0, 1, 2}) {
        Case test_case{op, axis == 1 ? BFloat16 : Float32, {6, 35, 72}, {.axes = axis}};
        test_case.options.keepdims = op == Sum || op == MinWithIndex;
        if (op == TopK) test_case.options.k = 5;
        test_case.out = out;
        cases.push_back(test_case);
      }
    }
  }
  check(cases, {.samples = 3});
}

TEST(Layouts, TheHighestRank) {
  std::vector<Case> cases;
  const Dims shape = Dims::filled(max_rank, 2);
  Dims backwards = shape;
  std::iota(backwards.begin(), backwards.end(), 0);
  std::reverse(backwards.begin(), backwards.end());
  for (const unsigned subset : {0x5555U, 0xffffU, 0x0100U}) {
    add_two(cases, shape, axes_in(subset), {.order = backwards});
  }
  check(cases, {.samples = 1});
}

TEST(Layouts, Windows) {
  std::vector<Case> cases;
  for (const Reduction op : {Sum, Var, ArgMax, Max, LogSumExp}) {
    for (const graph::Window window :
         {graph::Window{0, 1}, {77, 1}, {5, 3}, {1, 1000}, {1024, 1024}, {333, 8400}}) {
      const auto add = [&](const Dims& shape, const Axes& axes, const Storage& storage) {
        cases.emplace_back(Case{op, Float32, shape, {.axes = axes, .keepdims = true}, storage})
            .window = window;
      };
      add({3, 9000}, 1, {});
      add({9000, 5}, 0, {.steps = {-1, 1}});
      add({90, 3, 100}, {0, 2}, {});
      add({90, 100}, {0, 1}, {.order = {1, 0}});
      add({90, 100, 8}, {0, 1}, {.order = {1, 0, 2}});
    }
  }
  check(cases, {.samples = 3});
}

TEST(Layouts, EveryTuningConfig) {
  std::vector<Case> cases;
  const std::vector<Geometry> geometries{{{1030, 7}, 1},   {{70, 256}, 1},  {{9, 4099}, 1},
                                         {{150'000}, 0},   {{600, 136}, 0}, {{20'001, 3}, 0},
                                         {{5, 130, 64}, 1}};
  for (const auto& [shape, axis] : geometries) add_two(cases, shape, axis);
  add_two(cases, {130, 200}, {0, 1}, {.order = {1, 0}});
  add_two(cases, {9, 5, 196}, {0, 2});
  check(cases, {.samples = 4, .all_configs = true});
}

}  // namespace
}  // namespace treefold::test
