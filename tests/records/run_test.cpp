// Running an op gives the bits of the call that it stands for.
#include "reference/reference.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "support/op_traits.hpp"
#include "support/tensors.hpp"
#include "treefold/ir.hpp"

namespace treefold::ir {
namespace {

using namespace test;  // NOLINT(google-build-using-namespace)
using enum DTypeIr;

TensorIr tensor(std::uint64_t id, const Dims& shape, DTypeIr type) {
  return {{id}, shape, id == 1 ? TensorStatus::ReadOnly : TensorStatus::NotInit, type};
}

Op whole(OpKind kind, const Dims& shape, DTypeIr from, DTypeIr to) {
  return {kind, ReduceOpIr{tensor(1, shape, from), tensor(2, {1}, to)}};
}

Op of_rows(OpKind kind, const Dims& shape, DTypeIr from, DTypeIr to, std::int64_t k = 1) {
  return {kind, ReduceDimOpIr{tensor(1, shape, from), tensor(2, {shape[0], k}, to), 1, k}};
}

TEST(Run, TheOpsOfACallGiveItsBitsAndCoverEveryKind) {
  std::vector<bool> seen(static_cast<int>(OpKind::AllReduce));
  for (const DType type : {DType::Float32, DType::BFloat16, DType::Int16, DType::Bool}) {
    const Tensor x = random_tensor({type, {3, 37}}, 1, Values::NearOne);
    for (const Reduction call : all_reductions()) {
      if (!reduces_all_axes_by_default(call) && call != Reduction::TopK) continue;
      for (const Axes& axes : {Axes(), Axes(0), Axes(-1)}) {
        const ReduceOptions options{.axes = axes, .k = call == Reduction::TopK ? 2 : 1};
        const std::vector<Tensor> expected = reference::reduce(call, x, options);
        for (std::size_t next = 0; const Op& op : ops_of(call, x, options)) {
          seen.at(static_cast<int>(op.kind())) = true;
          for (const Tensor& result : run(Op::from_json(op.to_json()), x)) {
            EXPECT_EQ(result.shape(), op.outputs()[0].shape);
            EXPECT_TRUE(same_bits(expected.at(next++).view().reshape(result.shape()), result))
                << op;
          }
        }
      }
    }
  }
  EXPECT_EQ(std::ranges::count(seen, false), 0);
}

TEST(Run, SomeCallsHaveNoOp) {
  const auto x = TensorView::contiguous(nullptr, DType::Int32, {2, 3, 4});
  EXPECT_TRUE(ops_of(Reduction::Sum, x, {.axes = {0, 1}}).empty());
  EXPECT_TRUE(ops_of(Reduction::Sum, x, {.skip_nan = true}).empty());
  EXPECT_TRUE(ops_of(Reduction::Sum, x, {.exact = true}).empty());
  EXPECT_TRUE(ops_of(Reduction::ArgMax, x).empty());
  EXPECT_TRUE(ops_of(Reduction::Mean, x, {.dtype = DType::Int32}).empty());
  EXPECT_TRUE(ops_of(Reduction::TopK, x, {.largest = false}).empty());
}

TEST(Run, OutDecidesTheType) {
  const Tensor x = from_numbers({DType::Int8, {2, 3}}, {100, 100, 1, 0, 0, 0});
  const auto expect = [&](const Op& op, const std::vector<Number>& values) {
    EXPECT_TRUE(same_bits(from_numbers(op.outputs()[0].spec(), values), run(op, x)[0])) << op;
  };
  expect(whole(OpKind::Sum, {2, 3}, I8, I8), {-55});
  expect(whole(OpKind::Sum, {2, 3}, I8, I32), {201});
  expect(whole(OpKind::Mean, {2, 3}, I8, F32), {33.5});
  expect(of_rows(OpKind::AnyDim, {2, 3}, I8, BoolU32), {1, 0});
  expect(of_rows(OpKind::ArgMin, {2, 3}, I8, U8), {2, 0});
  expect(of_rows(OpKind::ArgTopK, {2, 3}, I8, U16, 2), {0, 1, 0, 1});
  expect(of_rows(OpKind::TopK, {2, 3}, I8, F16, 2), {100, 100, 0, 0});
}

TEST(Run, BoolsMayBeWide) {
  const Op all = whole(OpKind::All, {2}, BoolU32, BoolNative);
  EXPECT_TRUE(all.to_json().starts_with(R"({"BaseBool":{"All":)"));
  EXPECT_EQ(read_numbers(run(all, vector_of(DType::UInt32, {1, 256}))[0])[0], 1);
  EXPECT_EQ(read_numbers(run(all, vector_of(DType::UInt32, {1, 0}))[0])[0], 0);
  const Op any = whole(OpKind::Any, {2}, BoolU8, BoolU8);
  EXPECT_EQ(read_numbers(run(any, vector_of(DType::UInt8, {0, 2}))[0])[0], 1);
}

TEST(Run, IntegerMeansAreExactAndTruncate) {
  constexpr int length = 7;
  for (const DTypeIr type : {I8, I32, U32, I64, U64}) {
    const DType stored = storage_type(type);
    std::vector<Number> values = read_numbers(random_tensor({stored, {200, length}}, 3));
    const Number most = reference::round_to(stored, 1e30L);
    const Number least = reference::round_to(stored, -1e30L);
    const Number minus_one = std::max<Number>(least, -1);
    for (const auto& [first, rest] : std::vector<std::pair<Number, Number>>{{most, most},
                                                                            {most - 1, most},
                                                                            {least, least},
                                                                            {least + 1, least},
                                                                            {least, most},
                                                                            {most, least},
                                                                            {0, minus_one},
                                                                            {minus_one, 0},
                                                                            {0, 1},
                                                                            {9, minus_one}}) {
      values.push_back(first);
      values.insert(values.end(), length - 1, rest);
    }
    std::vector<Number> means;
    for (std::size_t row = 0; row < values.size(); row += length) {
      __int128_t sum = 0;
      for (int i = 0; i < length; ++i) sum += static_cast<__int128_t>(values[row + i]);
      means.push_back(static_cast<Number>(sum / length));  // NOLINT(bugprone-integer-division)
    }
    const Tensor x = from_numbers({stored, {std::ssize(means), length}}, values);
    const Op op = of_rows(OpKind::MeanDim, x.shape(), type, type);
    for (const Device device : test_devices()) {
      EXPECT_TRUE(
          same_bits(from_numbers(op.outputs()[0].spec(), means), run(op, x, {.device = device})[0]))
          << op << " on " << to_string(device);
    }
  }
}

TEST(Run, RefusesWhatDoesNotFit) {
  const Tensor x = vector_of(DType::Float32, {1, 2});
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "the op's input is float32 [3]",
                         [&] { run(whole(OpKind::Sum, {3}, F32, F32), x); }));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidType, "float64",
                         [&] { run(whole(OpKind::Sum, {2}, F64, F64), x); }));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidType, "indices up to 299",
                         [] { of_rows(OpKind::ArgMax, {1, 300}, F32, U8); }));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "takes ReduceDimOpIr",
                         [] { whole(OpKind::SumDim, {2}, F32, F32); }));
}

}  // namespace
}  // namespace treefold::ir
