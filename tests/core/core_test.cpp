#include <gtest/gtest.h>

#include <limits>
#include <set>
#include <unordered_set>

#include "core/axes.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"
#include "support/compare.hpp"
#include "support/tensors.hpp"

namespace treefold::test {
namespace {

using enum DType;
using enum ErrorKind;

constexpr std::int64_t highest = std::numeric_limits<std::int64_t>::max();

TEST(Dims, HoldsUpToTheHighestRank) {
  Dims dims = Dims::filled(max_rank, 1);
  EXPECT_TRUE(fails_with(InvalidArgument, "17 axes", [&] { dims.push_back(1); }));
  EXPECT_EQ(dims.size(), max_rank);
  EXPECT_TRUE(fails_with(InvalidArgument, "40 axes", [] { Dims(std::vector<std::int64_t>(40)); }));
  EXPECT_NE((Dims{1, 2}), (Dims{1, 2, 0}));
  EXPECT_EQ(to_string(Dims{}), "[]");
}

TEST(Dims, CountsElements) {
  EXPECT_EQ(element_count({}), 1);
  EXPECT_EQ(element_count({highest, highest, 0}), 0);
  EXPECT_TRUE(
      fails_with(InvalidArgument, "64 bits", [] { element_count({1LL << 32, 1LL << 32}); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "negative", [] { element_count({0, -1}); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "bytes", [] { TensorSpec{Int16, {highest}}.bytes(); }));
}

TEST(Axes, ResolvesAndReduces) {
  const Dims shape{2, 3, 5};
  const AxisSet outer = resolve_axes({-1, 0}, shape);
  EXPECT_EQ(outer, AxisSet(0b101));
  EXPECT_EQ(reduced_shape(shape, outer, false), Dims{3});
  EXPECT_EQ(reduced_shape(shape, outer, true), (Dims{1, 3, 1}));
  EXPECT_EQ(reduced_length(shape, outer), 10);
  EXPECT_EQ(reduced_length(shape, {}), 1);
  EXPECT_TRUE(every_axis(max_rank).all());
}

TEST(Axes, BroadcastsShapes) {
  EXPECT_EQ(broadcast_shapes({4, 1, 3}, {5, 1}), (Dims{4, 5, 3}));
  EXPECT_EQ(broadcast_shapes({1}, {2, 0}), (Dims{2, 0}));
  EXPECT_EQ(broadcast_shapes({2, 1}, {0}), (Dims{2, 0}));
  EXPECT_TRUE(fails_with(InvalidArgument, "[0] and [2]", [] { broadcast_shapes({0}, {2}); }));
}

TEST(Integers, RoundWithoutOverflow) {
  EXPECT_EQ(ceil_div(highest, 2), 1LL << 62);
  EXPECT_EQ(round_up(0, 8), 0);
  EXPECT_EQ(round_up(9, 8), 16);
  EXPECT_EQ(ceil_pow2((1LL << 32) + 1), 1LL << 33);
  EXPECT_EQ(floor_pow2(highest), 1LL << 62);
  EXPECT_EQ(ceil_log2(1), 0);
  EXPECT_EQ(alignment_of(std::int64_t{0}), 16);
  EXPECT_EQ(alignment_of(std::int64_t{-12}), 4);
}

TEST(View, SlicesPermutesAndBroadcasts) {
  const Tensor x = from_numbers({Int32, {2, 3}}, {0, 1, 2, 3, 4, 5});
  const TensorView& view = x;
  using Numbers = std::vector<Number>;
  EXPECT_EQ(read_numbers(view.slice(-1, 2, 2, -2)), (Numbers{2, 0, 5, 3}));
  EXPECT_EQ(read_numbers(view.permute({-1, 0})), (Numbers{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(read_numbers(view.slice(1, 1, 1).broadcast_to({1, 2, 2})), (Numbers{1, 1, 4, 4}));
  EXPECT_EQ(view.slice(0, 2, 0).size(), 0);
  EXPECT_TRUE(view.slice(0, 1, 1, highest).is_contiguous());
  EXPECT_FALSE(view.slice(1, 0, 2).is_contiguous());
  EXPECT_EQ(view.reshape({3, 2}).byte_strides, (Dims{8, 4}));
}

TEST(View, RefusesWhatDoesNotFit) {
  const TensorView view = TensorView::contiguous(nullptr, Int32, {2, 3});
  for (const auto& [start, length, step] :
       std::vector<std::array<std::int64_t, 3>>{{0, 4, 1},
                                                {-1, 1, 1},
                                                {3, 1, 1},
                                                {4, 0, 1},
                                                {0, -1, 1},
                                                {0, 2, 0},
                                                {0, 2, -1},
                                                {1, 3, highest}}) {
    EXPECT_THROW(view.slice(1, start, length, step), Error)
        << start << " " << length << " " << step;
  }
  EXPECT_TRUE(fails_with(InvalidAxis, "order", [&] { view.permute({0}); }));
  EXPECT_TRUE(fails_with(InvalidAxis, "repeated", [&] { view.permute({0, 0}); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "broadcast", [&] { view.broadcast_to({3}); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "counts", [&] { view.reshape({5}); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "copy", [&] { view.permute({1, 0}).reshape({6}); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "overflow",
                         [] { TensorView::strided(nullptr, Int32, {2}, {highest}); }));
}

TEST(Memory, FindsTheBytesOfAView) {
  const ByteRange range = byte_range(TensorView::strided(nullptr, Int32, {3, 2}, {-10, 1}));
  EXPECT_EQ(range.begin, -80);
  EXPECT_EQ(range.end, 8);
  EXPECT_EQ(byte_range({nullptr, Int32, {0, 9}, {highest, highest}}).size(), 0);
  EXPECT_THROW(byte_range({nullptr, Int8, {2, 2}, {highest / 2 + 1, -highest / 2 - 1}}), Error);
}

TEST(Memory, TellsTouchingViewsFromOverlappingOnes) {
  const Tensor x = poisoned({Int32, {8}});
  const TensorView front = x.view().slice(0, 0, 4);
  EXPECT_FALSE(may_overlap(front, x.view().slice(0, 7, 4, -1)));
  EXPECT_TRUE(may_overlap(front, x.view().slice(0, 7, 5, -1)));
  EXPECT_FALSE(may_overlap(front, x.view().slice(0, 1, 0)));
  TensorView elsewhere = front;
  elsewhere.device = {DeviceKind::Cuda, 0};
  EXPECT_FALSE(may_overlap(front, elsewhere));
}

TEST(Memory, NeverMissesAViewThatOverlapsItself) {
  for (std::int64_t outer = -14; outer <= 14; ++outer) {
    for (std::int64_t inner = -14; inner <= 14; ++inner) {
      std::set<std::int64_t> bytes;
      for (int i = 0; i < 24; ++i) bytes.insert(i / 8 * outer + i / 2 % 4 * inner + i % 2);
      const bool flagged = may_overlap_itself({nullptr, Int16, {3, 1, 4}, {outer, 0, inner}});
      EXPECT_TRUE(flagged || bytes.size() == 24) << outer << " " << inner;
    }
  }
  EXPECT_FALSE(may_overlap_itself({nullptr, Int16, {3, 1, 4}, {-2, 0, 6}}));
}

TEST(Names, ReadBack) {
  for (const DType type : all_dtypes) EXPECT_EQ(parse_dtype(to_string(type)), type);
  for (const Reduction op : all_reductions()) EXPECT_EQ(parse_reduction(to_string(op)), op);
  for (const char* name : {"cpu", "cuda:0", "opencl:12"})
    EXPECT_EQ(to_string(parse_device(name)), name);
  std::unordered_set<ReduceStrategy> strategies;
  for (const char* name : {"unit", "plane", "shared", "shared-plane"}) {
    EXPECT_EQ(to_string(*strategies.insert(parse_strategy(name)).first), name);
  }
  EXPECT_EQ(parse_strategy("plane"), (ReduceStrategy{.use_planes = true}));
}

TEST(Names, UnknownOnesListTheChoices) {
  EXPECT_TRUE(fails_with(InvalidType, "bfloat16", [] { parse_dtype("half"); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "logsumexp", [] { parse_reduction(""); }));
  for (const char* name :
       {"gpu", "cuda:", "cuda:-1", "cuda:1x", "cpu:1", "cuda:99999999999", ":0"}) {
    EXPECT_TRUE(fails_with(InvalidArgument, "opencl", [&] { parse_device(name); })) << name;
  }
}

TEST(Strategy, NeedsPlanesOfAFixedWidth) {
  const DeviceInfo none{};
  const DeviceInfo varying{.min_plane_width = 8, .max_plane_width = 32};
  const DeviceInfo fixed{.min_plane_width = 32, .max_plane_width = 32};
  const ReduceStrategy planes{.use_planes = true, .shared = true};
  const ReduceStrategy plain{.use_planes = false, .shared = true};
  EXPECT_EQ(ReduceStrategy::for_device(fixed, true), planes);
  EXPECT_EQ(ReduceStrategy::for_device(varying, true), plain);
  EXPECT_EQ(ReduceStrategy::for_device(none, true), plain);
  EXPECT_EQ(planes.validate(fixed), planes);
  EXPECT_EQ(plain.validate(none), plain);
  EXPECT_TRUE(fails_with(PlanesUnavailable, "has none", [&] { planes.validate(none); }));
  EXPECT_TRUE(fails_with(ImprecisePlaneDim, "8 to 32", [&] { planes.validate(varying); }));
}

}  // namespace
}  // namespace treefold::test
