// Tuning changes no bit, on each real device.
#include <gtest/gtest.h>

#include <set>

#include "drivers/cuda_capture.hpp"
#include "drivers/scratch_cache.hpp"
#include "reference/reference.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "support/tensors.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

class TunedDevice : public testing::TestWithParam<Device> {
 protected:
  TunedDevice() { clear_tunings(); }
  ~TunedDevice() override { clear_tunings(); }

  static Tensor there(const TensorView& view) { return place(view, GetParam()); }

  /// Kernels for OpenCL take long to compile, so it runs fewer cases.
  static bool is_slow() { return GetParam().kind == DeviceKind::OpenCl; }

  ScratchCache cache;
};

TEST_P(TunedDevice, EachCandidateWritesEveryElementWithTheSameBits) {
  struct Case {
    Reduction op;
    Dims shape;
    int axis;
  };
  for (const auto& [op, shape, axis] : {Case{Reduction::Sum, {33, 5000}, 1},
                                        {Reduction::VarMean, {3001, 70}, 0},
                                        {Reduction::ArgMax, {2, 300001}, 1},
                                        {Reduction::Softmax, {70, 1028}, 1}}) {
    const Tensor host = random_tensor({DType::Float32, shape}, 1, telling_values(op));
    const std::vector<Tensor> expected = reference::reduce(op, host, {.axes = axis});
    const Tensor x = there(host);
    const ReduceOps ops(op, x, {.axes = axis});
    const std::vector<Autotunable> candidates = ops.autotunables();
    std::set<std::string> schedules;
    for (std::size_t index = 0; index < candidates.size(); ++index) {
      if (!ops.should_run(ops.key(), index)) continue;
      SCOPED_TRACE(candidates[index].schedule);
      EXPECT_TRUE(schedules.insert(candidates[index].schedule).second);
      std::vector<Tensor> out;
      for (const Tensor& each : expected) out.push_back(poisoned(each.view().spec(), GetParam()));
      ReduceOps(op, x, {.axes = axis, .out = {out.begin(), out.end()}}).fastest(index).run();
      EXPECT_TRUE(same_bits(expected, out));
      EXPECT_EQ(candidates[index].run().size(), expected.size());
    }
    EXPECT_GT(schedules.size(), 1);
    if (is_slow()) break;
  }
}

TEST_P(TunedDevice, ARowHasItsBitsInAnyBatch) {
  const Tensor row = random_tensor({DType::Float32, {1, 1000}}, 2);
  const Tensor expected = reference::reduce(Reduction::Sum, row, {.axes = 1})[0];
  const Tensor batch = there(copy_to(row.view().broadcast_to({16385, 1000}), {}));
  const auto expect_same = [&](std::int64_t rows, TuneMode mode) {
    const Tensor sums = sum(batch.view().slice(0, 0, rows), {.axes = 1, .tune = mode});
    EXPECT_TRUE(same_bits(expected.view().broadcast_to({rows}), sums)) << rows;
  };
  for (const int rows : {1, 255, 256, 257}) {
    expect_same(rows, is_slow() && rows != 256 ? TuneMode::Cached : TuneMode::On);
  }

  // Bisection finds where the heuristic changes its mind, and both sides are run.
  const auto schedule = [&](std::int64_t rows) {
    const ReduceOps ops(Reduction::Sum, batch.view().slice(0, 0, rows), {.axes = 1});
    return ops.fastest(0).schedule;
  };
  const std::int64_t most = is_slow() ? 64 : batch.shape()[0];
  int thresholds = 0;
  for (std::int64_t low = 1; schedule(low) != schedule(most) && thresholds < 40; ++thresholds) {
    const std::string first = schedule(low);
    std::int64_t high = most;
    while (high - low > 1) (schedule((low + high) / 2) == first ? low : high) = (low + high) / 2;
    expect_same(low, TuneMode::Off);
    expect_same(high, TuneMode::Off);
    low = high;
  }
}

TEST_P(TunedDevice, AColdCallInPlaceReducesOnce) {
  const Tensor host = random_tensor({DType::Float32, {256, 1000}}, 3);
  const Tensor x = there(host);
  const TensorView first_column = x.view().slice(1, 0, 1);
  const ReduceOptions options{
      .axes = 1, .keepdims = true, .out = {first_column}, .tune = TuneMode::On};
  sum(x, options);
  EXPECT_EQ(stored_tunings().size(), 1);
  EXPECT_TRUE(same_bits(reference::reduce(Reduction::Sum, host, {.axes = 1, .keepdims = true})[0],
                        first_column));
  EXPECT_TRUE(same_bits(host.view().slice(1, 1, 999), x.view().slice(1, 1, 999)));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "write over",
                         [&] { ReduceOps(Reduction::Sum, x, options).fastest(0); }));
}

TEST_P(TunedDevice, TheFirstCallMayBeCaptured) {
  if (GetParam() != Device{DeviceKind::Cuda, 0}) GTEST_SKIP() << "graphs are CUDA's";
  const TensorSpec spec{DType::Float64, {3, 700001}};
  const Tensor x = Tensor::empty(spec, GetParam());
  const Tensor out = poisoned({DType::Float64, {3}}, GetParam());
  CudaCapture capture;
  capture.record([&] {
    norm(x, {.axes = 1, .out = {out}, .stream = capture.stream(), .tune = TuneMode::On});
  });
  EXPECT_TRUE(stored_tunings().empty());
  for (const int seed : {4, 5}) {
    const Tensor host = random_tensor(spec, seed);
    copy(host, x);
    capture.replay();
    synchronize(GetParam(), capture.stream());
    EXPECT_TRUE(same_bits(reference::reduce(Reduction::Norm, host, {.axes = 1})[0], out));
  }
}

TEST_P(TunedDevice, RefusesWhatCannotBeTuned) {
  const TensorView x = TensorView::contiguous(nullptr, DType::Float32, {4, 8}, GetParam());
  const auto refuses = [](std::string_view words, const std::function<void()>& call) {
    EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, words, call));
  };
  const TensorView row = TensorView::contiguous(nullptr, DType::Float32, {200}, GetParam());
  refuses("one schedule", [&] { ReduceOps(Reduction::TopK, row, {.k = 200}); });
  refuses("forced", [&] { ReduceOps(Reduction::Sum, x, {.strategy = ReduceStrategy{}}); });
  refuses("empty", [&] { ReduceOps(Reduction::Sum, x.slice(0, 0, 0), {.axes = 1}); });
  refuses("no candidate 9999", [&] { ReduceOps(Reduction::Sum, x).fastest(9999); });
  refuses("no memory", [&] { ReduceOps(Reduction::Sum, x).fastest(0); });
}

INSTANTIATE_TEST_SUITE_P(, TunedDevice, testing::ValuesIn(test_devices()), [](const auto& test) {
  return to_string(test.param).substr(0, to_string(test.param).find(':')) + "_" +
         std::to_string(test.index);
});

}  // namespace
}  // namespace treefold::test
