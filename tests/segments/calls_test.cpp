// What `segment_reduce` does with wrong, empty and unusual arguments.
#include <algorithm>
#include <random>

#include "problem.hpp"
#include "support/compare.hpp"
#include "support/coverage.hpp"
#include "support/devices.hpp"
#include "treefold/reduce.hpp"

namespace treefold::test {
namespace {

using enum DType;
using enum Reduction;

const Tensor five = vector_of(Float32, {1, 2, 4, 8, 16});

TEST(SegmentCalls, InvalidOffsetsAndIdsOnTheHostAreErrorsThatWriteNothing) {
  for (const Device device : test_devices()) {
    const auto fails = [&](std::string_view words, const std::vector<Number>& entries) {
      const Tensor index = vector_of(Int32, entries);
      const Tensor out = poisoned({Float32, {2}});
      const Segments segments =
          entries.size() == 5 ? Segments::from_ids(index, 2) : Segments::from_offsets(index);
      const testing::AssertionResult failed = fails_with(ErrorKind::InvalidArgument, words, [&] {
        segment_reduce(Sum, five, segments, {.out = {out}, .device = device});
      });
      return failed ? same_bits(poisoned({Float32, {2}}), out) : failed;
    };
    EXPECT_TRUE(fails("offsets[2] is 2, after 3; offsets must not decrease", {0, 3, 2}));
    EXPECT_TRUE(fails("offsets[0] is -1, but the axis has 5", {-1, 3, 5}));
    EXPECT_TRUE(fails("offsets[2] is 6, but the axis has 5", {0, 3, 6}));
    EXPECT_TRUE(fails("ids[4] is 2", {0, 1, 0, 1, 2}));
    EXPECT_TRUE(fails("ids[1] is -1", {0, -1, 0, 1, 1}));
  }
}

TEST(SegmentCalls, Errors) {
  using enum ErrorKind;
  const Tensor offsets = vector_of(Int64, {0, 2, 5});
  const Segments two = Segments::from_offsets(offsets);
  const auto fails = [&](ErrorKind kind, std::string_view words, Reduction op,
                         const Segments& segments, const ReduceOptions& options = {}) {
    return fails_with(kind, words, [&] { segment_reduce(op, five, segments, options); });
  };
  for (const Reduction op : {LogSumExp, Softmax, TopK, Matmul, LogProb}) {
    EXPECT_TRUE(fails(InvalidArgument, "one pass", op, two));
  }
  EXPECT_TRUE(fails(InvalidArgument, "takes 2 passes", Norm, two, {.ord = 3}));
  EXPECT_TRUE(fails(InvalidArgument, "`exact`", Sum, two, {.exact = true}));
  EXPECT_TRUE(fails(InvalidArgument, "`keepdims`", Sum, two, {.keepdims = true}));
  EXPECT_TRUE(fails(InvalidAxis, "out of range", Sum, two, {.axes = 1}));
  EXPECT_TRUE(fails(InvalidAxis, "one axis, not 0", Sum, two, {.axes = Axes::none()}));
  EXPECT_TRUE(fails(InvalidType, "signed", ArgMax, two, {.dtype = UInt32}));
  EXPECT_TRUE(fails(InvalidType, "`ids` must be integers", Sum, Segments::from_ids(five, 2)));
  EXPECT_TRUE(
      fails(InvalidArgument, "3 `ids`, but the axis has 5", Sum, Segments::from_ids(offsets, 9)));
  EXPECT_TRUE(fails(InvalidArgument, "at least 0, not -1", Sum, Segments::from_ids(offsets, -1)));
  EXPECT_TRUE(fails(InvalidArgument, "`offsets` is empty", Sum,
                    Segments::from_offsets(offsets.view().slice(0, 0, 0))));
  EXPECT_TRUE(fails(InvalidArgument, "one axis, not the shape [3, 1]", Sum,
                    Segments::from_offsets(offsets.view().reshape({3, 1}))));
  EXPECT_TRUE(fails(InvalidArgument, "ids[0] is 0", Sum,
                    Segments::from_ids(vector_of(Int8, {0, 0, 0, 0, 0}), 0)));
}

TEST(SegmentCalls, AnAxisOfNoElementsAndNoSegments) {
  const Tensor nothing = vector_of(Float32, {});
  for (const Device device : test_devices()) {
    const auto sums = [&](const TensorView& x, const Segments& segments) {
      return segment_reduce(Sum, x, segments, {.device = device})[0];
    };
    const Tensor zeros = vector_of(Float32, {0, 0});
    EXPECT_TRUE(same_bits(zeros, sums(nothing, Segments::from_ids(vector_of(Int64, {}), 2))));
    EXPECT_TRUE(
        same_bits(zeros, sums(nothing, Segments::from_offsets(vector_of(Int64, {0, 0, 0})))));
    EXPECT_TRUE(same_bits(nothing, sums(five, Segments::from_offsets(vector_of(Int64, {2})))));
  }
}

TEST(SegmentCalls, OutMayOverlapTheInput) {
  const Tensor x = copy_to(five, {});
  const TensorView out = x.view().slice(0, 3, 2);
  segment_reduce(Sum, x, Segments::from_offsets(vector_of(Int64, {0, 1, 5})), {.out = {out}});
  EXPECT_TRUE(same_bits(vector_of(Float32, {1, 30}), out));
}

TEST(SegmentCalls, APlanServesOtherOffsets) {
  for (const Device device : test_devices()) {
    const Tensor x = place(five, device);
    const Tensor first = place(vector_of(Int64, {0, 0, 0}), device);
    const Tensor second = place(vector_of(Int64, {1, 3, 5}), device);
    const Plan plan = prepare_segments(Sum, x, Segments::from_offsets(first));
    const Tensor out = poisoned(plan.results()[0], device);
    const Tensor workspace =
        poisoned({UInt8, {static_cast<std::int64_t>(plan.workspace_bytes())}}, device);
    plan.run({x.data(), second.data()}, {out.data()}, workspace.data());
    EXPECT_TRUE(same_bits(vector_of(Float32, {6, 24}), out));
  }
}

TEST(SegmentCalls, OffsetsBeyond32Bits) {
  if (coverage() == Coverage::Smoke) GTEST_SKIP() << "too slow";
  constexpr std::int64_t length = (std::int64_t{1} << 32) + 50'000'000;
  const Tensor one = vector_of(Int8, {1});
  for (const Device device : test_devices()) {
    // PoCL is too slow: a GPU has blocks even for the elements that lie in no segment.
    if (device.kind == DeviceKind::OpenCl) continue;
    const Tensor offsets = place(vector_of(Int64, {0x1p32 - 9, 0x1p32 + 1, length}), device);
    EXPECT_TRUE(same_bits(vector_of(Int64, {10, 49'999'999}),
                          segment_reduce(Sum, place(one, device).view().broadcast_to({length}),
                                         Segments::from_offsets(offsets))[0]));
  }
}

TEST(SegmentCalls, IdsOutOfRangeOnAGpuAreLeftOut) {
  for (const Device device : test_devices()) {
    if (device.kind == DeviceKind::Cpu) continue;
    const Tensor ids = place(vector_of(Int64, {1, -1, 0x1p32 + 1, 2, 1}), device);
    EXPECT_TRUE(same_bits(vector_of(Float32, {0, 17}),
                          segment_reduce(Sum, place(five, device), Segments::from_ids(ids, 2))[0]));
  }
}

/// The results lie between guards, which must stay as they are.
void expect_nans(Device device, const Dims& shape, const std::vector<Number>& offsets) {
  const auto count = std::ssize(offsets) - 1;
  TensorSpec guarded{Float32, shape};
  guarded.shape[0] = count + 8;
  const Tensor expected = poisoned(guarded);
  const TensorView nans = expected.view().slice(0, 4, count);
  reference::write_bits(nans, std::vector<std::uint64_t>(nans.size(), 0x7fc00000));
  const Tensor out = poisoned(guarded, device);
  segment_reduce(Sum, place(random_tensor({Float32, shape}, 1), device),
                 Segments::from_offsets(place(vector_of(Int64, offsets), device)),
                 {.out = {out.view().slice(0, 4, count)}});
  EXPECT_TRUE(same_bits(expected, out));
}

TEST(SegmentCalls, InvalidOffsetsOnAGpuMakeEveryResultNaN) {
  std::vector<Number> valid;
  for (int i = 0; i <= 3000; ++i) valid.push_back(7 * i);
  std::vector<std::vector<Number>> faulty(6, valid);
  faulty[0][0] = -1;
  faulty[1].back() += 1;
  faulty[2][1500] = 7 * 1499 - 1;
  faulty[3][1023] = 0x1p62;
  std::ranges::reverse(faulty[4]);
  std::ranges::shuffle(faulty[5], std::mt19937(1));
  for (const Device device : test_devices()) {
    if (device.kind == DeviceKind::Cpu) continue;
    for (const std::vector<Number>& offsets : faulty) {
      expect_nans(device, {21'000}, offsets);
      expect_nans(device, {21'000, 12}, offsets);
    }
  }
}

}  // namespace
}  // namespace treefold::test
