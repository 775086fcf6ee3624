// `reduce_many`, against the plain op on each tensor.
#include <fmt/core.h>

#include "backend/cuda/cuda.hpp"
#include "conformance/parallel_for.hpp"
#include "drivers/cuda_capture.hpp"
#include "problem.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "treefold/reduce.hpp"

namespace treefold::test {
namespace {

using enum DType;
using enum Reduction;

std::vector<TensorView> views_of(const std::vector<Tensor>& tensors) {
  return {tensors.begin(), tensors.end()};
}

struct TensorsProblem {
  Reduction op;
  std::vector<Tensor> x;
  std::vector<Tensor> where{};
  std::vector<Tensor> other{};
  ReduceOptions options{};

  std::vector<Tensor> plain_results() const {
    std::vector<Tensor> expected;
    for (std::size_t i = 0; i < x.size(); ++i) {
      ReduceOptions alone = options;
      Dims axes;
      while (axes.size() < x[i].view().rank()) axes.push_back(axes.size());
      alone.axes = axes;
      if (!where.empty()) alone.where = where[i];
      if (!other.empty()) alone.other = other[i];
      for (std::size_t k = 0; const Tensor& result : reduce(op, x[i], alone)) {
        if (i == 0) expected.push_back(Tensor::empty({result.dtype(), {std::ssize(x)}}));
        reference::write_bits(expected[k++].view().slice(0, i, 1), read_bits(result));
      }
    }
    return expected;
  }

  void expect_plain_bits(Device device) const {
    SCOPED_TRACE(
        fmt::format("{} of {} on {}", to_string(op), to_string(x[0].dtype()), to_string(device)));
    std::array lists{x, where, other};
    for (std::vector<Tensor>& list : lists) {
      for (Tensor& tensor : list) tensor = place(tensor, device);
    }
    const std::array views{views_of(lists[0]), views_of(lists[1]), views_of(lists[2])};
    EXPECT_TRUE(
        same_bits(plain_results(), reduce_many(op, {views[0], views[1], views[2]}, options)));
  }
};

std::vector<Tensor> tensors_of(DType type, const std::vector<Dims>& shapes, Values values,
                               std::uint64_t seed = 0) {
  std::vector<Tensor> tensors;
  for (const Dims& shape : shapes) tensors.push_back(random_tensor({type, shape}, ++seed, values));
  return tensors;
}

TEST(Many, EveryOp) {
  const std::vector<Dims> shapes{{}, {5}, {5}, {3, 11}, {64}, {257}, {2, 3, 4000}, {1}};
  const std::vector<Reduction> ops = one_pass_ops();
  for (const Device device : test_devices()) {
    // On OpenCL every tensor takes the plain op, as in the next test.
    if (device.kind == DeviceKind::OpenCl) continue;
    parallel_for(ops.size(), [&](std::size_t i) {
      const DType type = all_dtypes[i % all_dtypes.size()];
      TensorsProblem problem{ops[i], tensors_of(type, shapes, telling_values(ops[i]))};
      if (i % 3 == 0) problem.where = tensors_of(Bool, shapes, Values::Ties, 20);
      if (ops[i] == Dot) problem.other = tensors_of(type, shapes, Values::Mixed, 40);
      problem.expect_plain_bits(device);
    });
  }
}

TEST(Many, TensorsDifferInTypeLayoutAndRange) {
  TensorsProblem problem{.op = Norm, .options = {.dtype = Float32}};
  for (const Values values : {Values::Mixed, Values::Huge, Values::Tiny}) {
    problem.x.push_back(random_tensor({Float32, {30, 40}}, 1, values));
    problem.x.push_back(random_tensor({BFloat16, {1200}}, 2, values));
  }
  problem.x.push_back(store(problem.x[0], {.order = {1, 0}}));
  problem.x.push_back(random_tensor({Float32, {4, 0}}, 3));
  for (const Device device : test_devices()) problem.expect_plain_bits(device);

  problem.x.push_back(store(problem.x[0], {.offset = 1}));
  problem.x.push_back(store(problem.x[1], {.offset = 6}));
  problem.x.push_back(store(problem.x[1], {.byte_swapped = true}));
  problem.x.push_back(random_tensor({Float32, {1'000'001}}, 4));
  for (std::int64_t i = 0; i < 700; ++i) problem.x.push_back(random_tensor({Float32, {i % 9}}, i));
  for (const Device device : test_devices()) {
    if (device.kind != DeviceKind::OpenCl) problem.expect_plain_bits(device);
  }
}

TEST(Many, OnePlanServesOtherLengthsAndAddresses) {
  for (const std::vector<Dims>& shapes :
       {std::vector<Dims>{{900}, {2}, {30}}, {{31}, {900}, {1}}}) {
    TensorsProblem{Sum, tensors_of(Float32, shapes, Values::Mixed)}.expect_plain_bits({});
  }
}

TEST(Many, OutMayBeStridedOrOverlapAnInput) {
  const TensorsProblem problem{Sum, tensors_of(Float32, {{3}, {50}, {7}}, Values::Mixed)};
  const std::vector<Tensor> expected = problem.plain_results();
  const Tensor reversed = store(poisoned({Float32, {3}}), {.steps = {-2}});
  for (const TensorView& out : {reversed.view(), problem.x[1].view().slice(0, 0, 3)}) {
    reduce_many(Sum, views_of(problem.x), {.out = {out}});
    EXPECT_TRUE(same_bits(expected[0], out));
  }
}

TEST(Many, NoTensorsGiveAnEmptyResult) {
  EXPECT_EQ(reduce_many(Norm, TensorLists{})[0].view().spec(), (TensorSpec{Float32, {0}}));
}

TEST(Many, Errors) {
  const std::vector<Tensor> tensors{vector_of(Float32, {1}), vector_of(Float16, {2}),
                                    vector_of(Float32, {})};
  const std::vector<TensorView> views = views_of(tensors);
  const auto fails = [&](ErrorKind kind, std::string_view words, Reduction op,
                         const TensorLists& lists, const ReduceOptions& options = {}) {
    return fails_with(kind, words, [&] { reduce_many(op, lists, options); });
  };
  using enum ErrorKind;
  const TensorLists one{std::span(views).first(1)};
  EXPECT_TRUE(fails(InvalidType, "float32 and float16 give results of different", Sum, {views}));
  EXPECT_TRUE(fails(InvalidArgument, "tensor 2: max: the reduced axes hold no elements", Max,
                    {views}, {.dtype = Float32}));
  EXPECT_TRUE(fails(InvalidArgument, "one pass", LogSumExp, one));
  EXPECT_TRUE(fails(InvalidArgument, "`axis` does not apply", Sum, one, {.axes = 0}));
  EXPECT_TRUE(fails(InvalidArgument, "`other` is required", Dot, one));
  EXPECT_TRUE(fails(InvalidArgument, "1 tensors, but `other` has 3", Dot, {one.x, {}, views}));
  EXPECT_TRUE(fails(InvalidType, "tensor 0: `where` must be bool", Sum, {one.x, one.x}));
  EXPECT_TRUE(fails(InvalidArgument, "`out` is float32 [0]", Sum, one, {.out = {views[2]}}));
}

TEST(Many, ACudaGraphKeepsItsTable) {
  if (cuda::list_devices().empty()) GTEST_SKIP() << "no CUDA device";
  const Device device{DeviceKind::Cuda};
  TensorsProblem problem{Norm, tensors_of(Float32, std::vector<Dims>(400, {5000}), Values::Mixed)};
  std::vector<Tensor> placed;
  for (const Tensor& tensor : problem.x) placed.push_back(place(tensor, device));
  const Tensor out = poisoned({Float32, {400}}, device);
  const Tensor workspace = Tensor::empty({UInt8, {1 << 20}}, device);
  const Allocator lend = [&](std::span<const TensorSpec> /*results*/, std::size_t bytes) {
    EXPECT_LE(bytes, 1U << 20);
    return CallMemory{{}, workspace};
  };
  CudaCapture capture;
  capture.record([&] {
    reduce_many(Norm, views_of(placed), {.out = {out}, .stream = capture.stream()}, lend);
  });
  problem.x[399] = problem.x[7];
  copy(problem.x[399], placed[399]);
  capture.replay();
  synchronize(device, capture.stream());
  EXPECT_TRUE(same_bits(problem.plain_results()[0], out));
}

}  // namespace
}  // namespace treefold::test
