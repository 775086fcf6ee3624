// The C interface. The install test compiles it as C.
#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <string>
#include <thread>

#include "treefold/treefold.h"

namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::array<std::int64_t, 2> grid_shape{2, 3};
constexpr std::array<double, 6> grid{1, 2, 3, 4, 5, 6};
constexpr treefold_array grid_array{grid.data(), TREEFOLD_FLOAT64, 2, grid_shape.data()};

treefold_array row_of(const void* data, int type) { return {data, type, 1, &grid_shape[1]}; }

double reduced(const char* op, const treefold_field& field, const treefold_options& options = {}) {
  double value = -1;
  const treefold_array result{&value, TREEFOLD_FLOAT64};
  EXPECT_EQ(treefold_reduce(op, &field, &options, &result), TREEFOLD_OK) << treefold_last_error();
  return value;
}

TEST(CInterface, ReducesEveryAxisByDefault) {
  EXPECT_EQ(reduced("sum", {grid_array}), 21);
  EXPECT_EQ(reduced("dot", {.x = grid_array, .other = grid_array}), 91);
  EXPECT_EQ(reduced("var", {grid_array}, {.correction = 1}), 3.5);
  const std::array<std::int64_t, 1> none{0};
  EXPECT_EQ(reduced("sum", {{nullptr, TREEFOLD_FLOAT32, 1, none.data()}}), 0);
}

TEST(CInterface, TakesAxesStridesMasksAndWeights) {
  const std::array<std::int64_t, 2> mirrored{24, -8};
  const std::array mask{true, true, false};
  const std::array weights{10.0, 1.0, 0.5};
  const treefold_field field{{&grid[2], TREEFOLD_FLOAT64, 2, grid_shape.data(), mirrored.data()},
                             row_of(mask.data(), TREEFOLD_BOOL),
                             row_of(weights.data(), TREEFOLD_FLOAT64)};
  const int axis = -1;
  const treefold_options options{&axis, 1};
  std::array<float, 2> sums{};
  const treefold_array result{sums.data(), TREEFOLD_FLOAT32, 1, grid_shape.data()};
  ASSERT_EQ(treefold_reduce("sum", &field, &options, &result), TREEFOLD_OK);
  EXPECT_THAT(sums, ElementsAre(32, 65));
}

TEST(CInterface, SkipsNaNsThatHaveWeights) {
  const std::array values{0.0, std::nan(""), 2.0, 3.0, 4.0, std::nan("")};
  const std::array mask{true, true, false};
  const std::array weights{10.0, 1.0, 0.5};
  treefold_field field{.x = {values.data(), TREEFOLD_FLOAT64, 2, grid_shape.data()},
                       .other = row_of(weights.data(), TREEFOLD_FLOAT64),
                       .skip_nan = true};
  EXPECT_EQ(reduced("sum", field), 35);

  field.where = row_of(mask.data(), TREEFOLD_BOOL);
  treefold_accumulator total{};
  ASSERT_EQ(treefold_accumulator_add(&total, &field), TREEFOLD_OK);
  EXPECT_EQ(treefold_accumulator_sum(&total), 34);
  EXPECT_EQ(treefold_accumulator_count(&total), 3);
}

TEST(CInterface, AnAccumulatorIsAnExactValue) {
  const std::array terms{0x1p-53, std::nan(""), 0x1p-200};
  const treefold_field field{.x = row_of(terms.data(), TREEFOLD_FLOAT64), .skip_nan = true};
  treefold_accumulator small{};
  treefold_accumulator one{};
  EXPECT_EQ(treefold_accumulator_count(&small), 0);
  ASSERT_EQ(treefold_accumulator_add(&small, &field), TREEFOLD_OK);
  treefold_accumulator_add_term(&one, 1);

  treefold_accumulator total = one;
  ASSERT_EQ(treefold_accumulator_merge(&total, &small), TREEFOLD_OK);
  EXPECT_EQ(treefold_accumulator_sum(&total), 1 + 0x1p-52);
  EXPECT_EQ(treefold_accumulator_count(&total), 3);
  EXPECT_EQ(treefold_accumulator_mean(&one), 1);
  ASSERT_EQ(treefold_accumulator_merge(&total, &total), TREEFOLD_OK);
  treefold_accumulator_add_product(&total, -1, 2);
  EXPECT_EQ(treefold_accumulator_sum(&total), 0x1p-52);
}

TEST(CInterface, AWrongCallGivesAStatusAndAMessageAndWritesNothing) {
  double value = -1;
  const treefold_array result{&value, TREEFOLD_FLOAT64};
  const auto expect = [&](treefold_status status, const char* words, const char* op,
                          const treefold_field& field, const treefold_options& options = {}) {
    EXPECT_EQ(treefold_reduce(op, &field, &options, &result), status) << words;
    EXPECT_THAT(treefold_last_error(), HasSubstr(words));
    EXPECT_EQ(value, -1);
  };
  const int axis = 2;
  expect(TREEFOLD_INVALID_ARGUMENT, "`op` is null", nullptr, {grid_array});
  expect(TREEFOLD_INVALID_ARGUMENT, "total", "total", {grid_array});
  expect(TREEFOLD_INVALID_AXIS, "axis 2", "sum", {grid_array}, {&axis, 1});
  expect(TREEFOLD_INVALID_ARGUMENT, "axis_count", "sum", {grid_array}, {nullptr, 1});
  expect(TREEFOLD_INVALID_ARGUMENT, "exact", "max", {grid_array}, {.exact = true});
  expect(TREEFOLD_INVALID_ARGUMENT, "no weights", "mean", {.x = grid_array, .other = grid_array});
  expect(TREEFOLD_INVALID_TYPE, "type of `where`", "sum", {grid_array, {grid.data()}});
  expect(TREEFOLD_INVALID_TYPE, "where", "sum", {grid_array, grid_array});
  expect(TREEFOLD_INVALID_ARGUMENT, "data is null", "sum", {row_of(nullptr, TREEFOLD_INT32)});
  expect(TREEFOLD_INVALID_ARGUMENT, "shape is null", "sum", {{grid.data(), TREEFOLD_INT64, 1}});
  expect(TREEFOLD_INVALID_ARGUMENT, "is 17", "sum", {{grid.data(), TREEFOLD_INT64, 17}});

  std::string elsewhere = "unread";
  std::thread([&] { elsewhere = treefold_last_error(); }).join();
  EXPECT_EQ(elsewhere, "");
}

}  // namespace
