#include "reference/reference.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "support/op_traits.hpp"
#include "support/tensors.hpp"
#include "treefold/windowed.hpp"

namespace treefold::test {
namespace {

using enum DType;

const Dims shape{5, 13, 11};
const std::vector<Storage> storages{{},
                                    {.order = {2, 1, 0}, .byte_swapped = true},
                                    {.order = {1, 2, 0}, .steps = {-1, 2, 1}, .offset = 1}};

void expect_same(Reduction op, const TensorView& x, const ReduceOptions& options,
                 const std::string& context) {
  const std::vector<Tensor> expected = reference::reduce(op, x, options);
  for (const std::int64_t bytes : {100, 1100}) {
    EXPECT_TRUE(same_bits(expected, reduce_in_windows(op, x, options, {.bytes = bytes})))
        << to_string(op) << " in windows of " << bytes << context;
  }
}

Dims axes_of(int mask) {
  Dims axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if ((mask >> axis & 1) != 0) axes.push_back(axis);
  }
  return axes;
}

TEST(ReduceInWindows, GivesTheBitsOfTheWholeOnAnyAxesAndOrder) {
  using enum Reduction;
  for (const Reduction op : {Sum, VarMean, MaxWithIndex, LogSumExp}) {
    for (const Storage& storage : storages) {
      const Tensor x = store(random_tensor({Float32, shape}, 1, telling_values(op)), storage);
      for (int mask = 0; mask < 8; ++mask) {
        expect_same(op, x, {.axes = axes_of(mask), .keepdims = mask % 2 == 0},
                    to_string(storage) + " axes " + to_string(axes_of(mask)));
      }
    }
  }
}

TEST(ReduceInWindows, TakesEveryOpAndOperand) {
  const Tensor x = random_tensor({Float32, {3, 700}}, 1, Values::Moderate);
  const Tensor mask = random_tensor({Bool, {700}}, 2, Values::Ties);
  const Tensor other = store(random_tensor({Float32, {3, 700}}, 3), {.order = {1, 0}});
  const Tensor ids = vector_of(Int32, {699, 0, 300});
  for (const Reduction op : all_reductions()) {
    ReduceOptions options{.axes = 1};
    if (takes(op, "other")) options.other = other;
    if (takes(op, "ids")) options.ids = ids;
    if (takes(op, "where")) options.where = mask;
    expect_same(op, x, options, "");
  }
}

TEST(ReduceInWindows, FoldsAllOfAFortranOrderTensorInBands) {
  using enum Reduction;
  // The first has several bands, and the second has rows on two axes.
  for (const Dims& lengths : {Dims{11, 1, 301}, Dims{2, 5, 301}}) {
    const Tensor mask = random_tensor({Bool, {301}}, 2, Values::Ties);
    const Tensor other = random_tensor({Float32, lengths}, 3);
    for (const Reduction op : {Sum, Mean, Norm, Dot, VarMean, MaxWithIndex, LogSumExp}) {
      for (const Values values : {telling_values(op), Values::Special}) {
        const Tensor x = store(random_tensor({Float32, lengths}, 1, values), storages[1]);
        ReduceOptions options;
        if (takes(op, "other")) options.other = other;
        expect_same(op, x, options, to_string(lengths));
        if (takes(op, "where")) options.where = mask;
        expect_same(op, x, options, to_string(lengths) + " with a mask");
      }
    }
  }
}

TEST(ReduceInWindows, SelectsAcrossWindows) {
  for (const Values values : {Values::Ties, Values::Special}) {
    for (const Storage& storage : storages) {
      const Tensor x = store(random_tensor({Float32, {2, 300, 3}}, 1, values), storage);
      for (const std::int64_t k : {0, 1, 40, 300}) {
        expect_same(Reduction::TopK, x,
                    {.axes = 1, .index_dtype = Int32, .k = k, .largest = k != 40},
                    to_string(storage));
      }
    }
  }
}

TEST(ReduceInWindows, TakesScalarsEmptyTensorsAndOneByteWindows) {
  for (const Dims& small : {Dims{}, Dims{0, 3}, Dims{3, 1, 2}}) {
    const Tensor x = random_tensor({Float64, small}, 1);
    EXPECT_TRUE(same_bits(reference::reduce(Reduction::Sum, x, {}),
                          reduce_in_windows(Reduction::Sum, x, {}, {.bytes = 1})));
  }
}

TEST(ReduceInWindows, FeedsOtherDevices) {
  const Tensor x = store(random_tensor({Float32, shape}, 1), storages[1]);
  const Tensor mask = random_tensor({Bool, {11}}, 2, Values::Ties);
  for (const Device device : test_devices()) {
    expect_same(Reduction::Sum, x, {.axes = 0, .where = mask, .device = device}, to_string(device));
  }
}

TEST(ReduceInWindows, ReportsEveryByte) {
  for (const Storage& storage : storages) {
    const Tensor x = store(random_tensor({Float32, shape}, 1), storage);
    std::int64_t done = 0;
    reduce_in_windows(Reduction::Sum, x, {}, {500, [&](std::int64_t bytes) { done += bytes; }});
    EXPECT_EQ(done, x.view().spec().bytes()) << to_string(storage);
  }
}

}  // namespace
}  // namespace treefold::test
