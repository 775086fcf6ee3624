// Wrong calls get an error of the right kind that names the cause.
#include <gtest/gtest.h>

#include <cmath>

#include "support/compare.hpp"
#include "support/tensors.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

using enum DType;
using enum ErrorKind;
using enum Reduction;

Tensor tensor(DType type, const Dims& shape) { return random_tensor({type, shape}, 1); }

class Errors : public testing::Test {
 protected:
  static testing::AssertionResult refuses(Reduction op, const TensorView& input,
                                          const ReduceOptions& options, ErrorKind kind,
                                          std::string_view words) {
    return fails_with(kind, words, [&] { reduce(op, input, options); });
  }

  const Tensor x = tensor(Float32, {4, 8});
  const Tensor integers = tensor(Int32, {4, 8});
  const Tensor mask = tensor(Bool, {4, 8});
};

TEST_F(Errors, Axes) {
  EXPECT_TRUE(refuses(Sum, x, {.axes = 3}, InvalidAxis,
                      "sum: axis 3 is out of range for shape [4, 8]; use -2 to 1"));
  EXPECT_TRUE(refuses(Sum, x, {.axes = -3}, InvalidAxis, "axis -3"));
  EXPECT_TRUE(refuses(Sum, x, {.axes = 1LL << 32}, InvalidAxis, "axis 4294967296"));
  EXPECT_TRUE(refuses(Var, x, {.axes = {1, -1}}, InvalidAxis, "repeated"));
  EXPECT_TRUE(refuses(Sum, tensor(Float32, {}), {.axes = 0}, InvalidAxis, "scalar"));
  EXPECT_TRUE(refuses(TopK, x, {.axes = {0, 1}}, InvalidAxis, "one axis"));
  EXPECT_TRUE(refuses(TopK, tensor(Float32, {}), {}, InvalidAxis, "one axis"));
}

TEST_F(Errors, AnOperandGivenTwice) {
  EXPECT_TRUE(fails_with(InvalidArgument, "`other`", [&] { dot(x, x, {.other = x}); }));
  const Tensor ids = tensor(Int32, {4});
  EXPECT_TRUE(fails_with(InvalidArgument, "`ids`", [&] { log_prob(x, ids, {.ids = ids}); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "`other` is given as an argument",
                         [&] { matmul(x, x.view().permute({1, 0}), {.other = x}); }));
  EXPECT_TRUE(
      fails_with(InvalidArgument, "`k` is given as an argument", [&] { topk(x, 2, {.k = 3}); }));
  EXPECT_EQ(topk(x, 2, {.k = 2}).first.view().shape, (Dims{4, 2}));
}

TEST_F(Errors, ExtremaOfNothing) {
  for (const Reduction op :
       {Min, Max, AbsMax, ArgMin, ArgMax, MinMax, MinWithIndex, MaxWithIndex}) {
    EXPECT_TRUE(refuses(op, tensor(Int8, {2, 0}), {.axes = 1}, InvalidArgument, "no elements"));
    EXPECT_EQ(reduce(op, tensor(Int8, {0, 0}), {.axes = 1}).front().shape(), Dims{0});
  }
}

TEST_F(Errors, OptionsThatDoNotApply) {
  EXPECT_TRUE(refuses(Sum, x, {.correction = 1}, InvalidArgument, "`correction`"));
  EXPECT_TRUE(refuses(Sum, x, {.ord = 1}, InvalidArgument, "`ord`"));
  EXPECT_TRUE(refuses(Max, x, {.k = 2}, InvalidArgument, "`k`"));
  EXPECT_TRUE(refuses(Max, x, {.largest = false}, InvalidArgument, "`largest`"));
  EXPECT_TRUE(refuses(Softmax, x, {.eps = 1}, InvalidArgument, "`eps`"));
  EXPECT_TRUE(refuses(Sum, x, {.other = x}, InvalidArgument, "`other`"));
  EXPECT_TRUE(refuses(Sum, x, {.weight = x}, InvalidArgument, "`weight`"));
  EXPECT_TRUE(refuses(RmsNorm, x, {.bias = x}, InvalidArgument, "`bias`"));
  EXPECT_TRUE(refuses(LayerNorm, x, {.where = mask}, InvalidArgument, "`where`"));
  EXPECT_TRUE(refuses(TopK, x, {.skip_nan = true}, InvalidArgument, "`skip_nan`"));
  EXPECT_TRUE(refuses(Sum, x, {.index_dtype = Int32}, InvalidArgument, "`index_dtype`"));
  EXPECT_TRUE(refuses(Dot, x, {}, InvalidArgument, "`other` is required"));
  EXPECT_TRUE(refuses(LogProb, x, {}, InvalidArgument, "`ids` is required"));
}

TEST_F(Errors, Numbers) {
  EXPECT_TRUE(refuses(Norm, x, {.ord = NAN}, InvalidArgument, "`ord` must be a number"));
  EXPECT_TRUE(refuses(Var, x, {.correction = NAN}, InvalidArgument, "nan"));
  EXPECT_TRUE(refuses(RmsNorm, x, {.eps = -1}, InvalidArgument, "-1"));
  EXPECT_TRUE(refuses(RmsNorm, x, {.eps = NAN}, InvalidArgument, "nan"));
  EXPECT_TRUE(refuses(TopK, x, {.k = 9}, InvalidArgument, "k = 9"));
  EXPECT_TRUE(refuses(TopK, x, {.k = -1}, InvalidArgument, "k = -1"));
  EXPECT_TRUE(refuses(Sum, x, {.threads = -2}, InvalidArgument, "-2"));
  EXPECT_TRUE(refuses(Sum, x, {.numerics = 2}, InvalidArgument, "version 2"));
  EXPECT_TRUE(refuses(TopK, x, {.numerics = 0}, InvalidArgument, "version 0"));
  EXPECT_TRUE(fails_with(InvalidArgument, "-1", [] { set_num_threads(-1); }));
}

TEST_F(Errors, Types) {
  EXPECT_TRUE(refuses(Sum, x, {.dtype = Float8E5M2}, InvalidType, "input only"));
  EXPECT_TRUE(
      refuses(Max, tensor(Float8E5M2, {3}), {.dtype = Float8E5M2}, InvalidType, "input only"));
  EXPECT_TRUE(refuses(Sum, x, {.accumulate = Float16}, InvalidType, "float16"));
  EXPECT_TRUE(refuses(Sum, tensor(Float64, {3}), {.accumulate = Float32}, InvalidType, "float32"));
  EXPECT_TRUE(refuses(Sum, integers, {.accumulate = Float64}, InvalidType, "dtype=float64"));
  EXPECT_TRUE(refuses(Sum, x, {.where = integers}, InvalidType, "`where` must be bool"));
  EXPECT_TRUE(refuses(Dot, x, {.other = integers}, InvalidType, "cast"));
  EXPECT_TRUE(refuses(LogProb, x, {.ids = tensor(Float32, {4})}, InvalidType, "`ids`"));
  EXPECT_TRUE(refuses(RmsNorm, x, {.weight = integers}, InvalidType, "`weight`"));
}

TEST_F(Errors, IndexTypes) {
  EXPECT_TRUE(refuses(ArgMax, x, {.dtype = Float32}, InvalidType, "float32"));
  EXPECT_TRUE(refuses(ArgMax, x, {.dtype = UInt32, .where = mask}, InvalidType, "signed"));
  EXPECT_TRUE(refuses(TopK, x, {.index_dtype = Int16}, InvalidType, "int16"));
  EXPECT_TRUE(refuses(ArgMax, tensor(Float32, {129}), {.dtype = Int8}, InvalidType, "up to 128"));
  EXPECT_EQ(argmax(tensor(Float32, {128}), {.dtype = Int8}).dtype(), Int8);
}

TEST_F(Errors, ShapesThatDoNotFit) {
  EXPECT_TRUE(refuses(Sum, x, {.where = tensor(Bool, {4})}, InvalidArgument, "`where`"));
  EXPECT_TRUE(refuses(Sum, x, {.where = tensor(Bool, {2, 4, 8})}, InvalidArgument, "`where`"));
  EXPECT_TRUE(refuses(Dot, x, {.other = tensor(Float32, {7})}, InvalidArgument, "[7]"));
  EXPECT_TRUE(refuses(LogProb, x, {.ids = integers}, InvalidArgument, "`ids`"));
  EXPECT_TRUE(refuses(LogProb, x, {.ids = tensor(Int32, {8})}, InvalidArgument, "`ids`"));
  EXPECT_TRUE(refuses(LayerNorm, x, {.bias = tensor(Float32, {4})}, InvalidArgument, "`bias`"));
}

TEST_F(Errors, MalformedViews) {
  const auto view = [&](const Dims& shape, const Dims& strides) {
    return TensorView{x.data(), Float32, shape, strides};
  };
  EXPECT_TRUE(refuses(Sum, view({4, 8}, {4}), {}, InvalidArgument, "strides"));
  EXPECT_TRUE(refuses(Sum, view({-4}, {4}), {}, InvalidArgument, "negative"));
  EXPECT_TRUE(refuses(Sum, view({1LL << 40, 1LL << 40}, {0, 0}), {}, InvalidArgument, "64 bits"));
  EXPECT_TRUE(refuses(Sum, view({5}, {1LL << 62}), {}, InvalidArgument, "overflows"));
  EXPECT_TRUE(refuses(Softmax, view({1LL << 62}, {0}), {}, InvalidArgument, "64 bits"));
  EXPECT_TRUE(
      refuses(Sum, TensorView::contiguous(nullptr, Float32, {3}), {}, InvalidArgument, "null"));
}

TEST_F(Errors, AResultTooLargeForMemory) {
  const TensorView vast = x.view().slice(0, 0, 1).broadcast_to({1LL << 58, 8});
  EXPECT_TRUE(refuses(Sum, vast, {.axes = 1}, OutOfMemory, ""));
}

TEST_F(Errors, AWrongOutIsLeftUntouched) {
  const Tensor out = poisoned({Float32, {4}});
  TensorView swapped = out;
  swapped.byte_swapped = true;
  EXPECT_TRUE(refuses(Sum, x, {.axes = 0, .out = {out}}, InvalidArgument, "[8]"));
  EXPECT_TRUE(refuses(ArgMax, x, {.axes = 1, .out = {out}}, InvalidType, "int64"));
  EXPECT_TRUE(refuses(MinMax, x, {.axes = 1, .out = {out}}, InvalidArgument, "2 results"));
  EXPECT_TRUE(refuses(Sum, x, {.axes = 1, .out = {out, out, out}}, InvalidArgument, "3 tensors"));
  EXPECT_TRUE(refuses(Sum, x, {.axes = 1, .out = {swapped}}, InvalidType, "byte order"));
  EXPECT_TRUE(refuses(Sum, x, {.axes = 1, .out = {out.view().slice(0, 0, 1).broadcast_to({4})}},
                      InvalidArgument, "share memory"));
  EXPECT_TRUE(refuses(MinMax, x, {.axes = 1, .out = {out, out}}, InvalidArgument, "share memory"));
  const TensorView shifted = x.view().reshape({32});
  EXPECT_TRUE(refuses(MinMax, x,
                      {.axes = 1, .out = {shifted.slice(0, 0, 4), shifted.slice(0, 3, 4)}},
                      InvalidArgument, "share memory"));
  EXPECT_TRUE(same_bits(poisoned({Float32, {4}}), out));
}

TEST_F(Errors, Devices) {
  const Device missing{DeviceKind::Cuda, 40};
  EXPECT_TRUE(refuses(Sum, x, {.device = missing}, Unavailable, "cuda"));
  EXPECT_TRUE(refuses(Sum, x, {.device = Device{DeviceKind::Cpu, 1}}, Unavailable, "index 1"));
  EXPECT_TRUE(refuses(Sum, x, {.device = Device{DeviceKind::OpenCl, -1}}, Unavailable, "opencl"));
  TensorView elsewhere = mask;
  elsewhere.device = missing;
  EXPECT_TRUE(refuses(Sum, x, {.where = elsewhere}, InvalidArgument, "cuda:40"));
}

TEST_F(Errors, RunningAPlan) {
  const Plan plan = prepare(Sum, x, {.axes = 1});
  const Tensor out = poisoned(plan.results()[0]);
  EXPECT_TRUE(fails_with(InvalidArgument, "1 inputs and 1 results",
                         [&] { plan.run({x.data(), x.data()}, {out.data()}); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "null", [&] { plan.run({x.data()}, {nullptr}); }));
}

TEST_F(Errors, Copies) {
  EXPECT_TRUE(fails_with(InvalidArgument, "int32", [&] { copy(x, integers); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "share memory",
                         [&] { copy(x, x.view().slice(0, 0, 1).broadcast_to({4, 8})); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "null",
                         [&] { copy(TensorView::contiguous(nullptr, Float32, {4, 8}), x); }));
}

TEST_F(Errors, AWeightThatCouldRunAlongTwoAxes) {
  const Tensor square = tensor(Float32, {2, 2});
  const Tensor pair = tensor(Float32, {2});
  for (const Reduction op : {RmsNorm, LayerNorm}) {
    EXPECT_TRUE(refuses(op, square, {.axes = 0, .weight = pair}, InvalidArgument,
                        "give it the shape [2, 1] to run along the reduced axes, or [1, 2]"));
    EXPECT_TRUE(refuses(op, x, {.axes = 0, .weight = tensor(Float32, {4})}, InvalidArgument,
                        "give it the shape [4, 1]"));
    EXPECT_NO_THROW(reduce(op, square, {.axes = 0, .weight = pair.view().reshape({2, 1})}));
    EXPECT_NO_THROW(reduce(op, square, {.axes = {0, 1}, .weight = pair}));
    EXPECT_NO_THROW(reduce(op, x, {.axes = 0, .weight = tensor(Float32, {8})}));
  }
  EXPECT_TRUE(refuses(LayerNorm, square, {.axes = 0, .bias = pair}, InvalidArgument, "ambiguous"));
}

TEST_F(Errors, ANumberThatTheAccumulatorCannotHold) {
  EXPECT_TRUE(refuses(RmsNorm, x, {.eps = 1e39}, InvalidArgument, "does not fit float32"));
  EXPECT_TRUE(refuses(Var, x, {.correction = -1e39}, InvalidArgument, "does not fit float32"));
}

}  // namespace
}  // namespace treefold::test
