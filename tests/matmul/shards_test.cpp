// Products whose k is cut by the caller.
#include <thread>

#include "reference/matmul.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "support/tensors.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

using enum DType;
using Cuts = std::vector<std::int64_t>;

/// Factors with a k of 200, which `cuts` divides from 0 to 200.
struct Factors {
  explicit Factors(DType type, Values values = Values::Mixed)
      : a(random_tensor({type, {2, 3, 200}}, 1, values)),
        b(random_tensor({type, {200, 5}}, 2, values)) {}

  /// The piece of a, with that of b put in `options`.
  TensorView piece(const Cuts& cuts, std::size_t index, ReduceOptions& options) const {
    const std::int64_t length = cuts[index + 1] - cuts[index];
    options.other = b.view().slice(0, cuts[index], length);
    return a.view().slice(2, cuts[index], length);
  }

  Partial state(const Cuts& cuts, std::size_t index, ReduceOptions options) const {
    const TensorView part = piece(cuts, index, options);
    return partial(Reduction::Matmul, part, cuts[index], options);
  }

  Tensor a;
  Tensor b;
};

TEST(MatmulShards, MergedStatesHaveTheBitsOfTheWhole) {
  struct Case {
    Factors factors;
    ReduceOptions options;
    Cuts cuts;
  };
  for (const Case& each : std::vector<Case>{
           {Factors(BFloat16), {.dtype = Float32, .block = 16}, {0, 48, 48, 176, 200, 200}},
           {Factors(Float32), {.block = 7}, {0, 7, 133, 200}},
           {Factors(Float16, Values::Tiny), {.block = 96}, {0, 96, 200}},
           {Factors(Float32), {.accumulate = Float64}, {0, 0, 200}},
           {Factors(Int8), {.dtype = Int32}, {0, 77, 200}}}) {
    const Tensor expected = reference::matmul(each.factors.a, each.factors.b, each.options);
    for (const Device device : test_devices()) {
      if (device.kind != DeviceKind::Cpu && each.factors.a.view().dtype != BFloat16) continue;
      ReduceOptions options = each.options;
      options.device = device;
      std::vector<Partial> states;
      for (std::size_t i = each.cuts.size() - 1; i-- > 0;) {
        states.push_back(Partial::from_bytes(each.factors.state(each.cuts, i, options).to_bytes()));
      }
      EXPECT_TRUE(same_bits(expected, merge(states).finalize(200)[0])) << to_string(device);
    }
  }
  const Partial nothing = Factors(Float32).state({0, 0}, 0, {});
  EXPECT_EQ(read_bits(nothing.finalize()[0]), std::vector<std::uint64_t>(30));
}

TEST(MatmulShards, RanksAddTheBiasOnceAndRefuseACutInsideABlock) {
  const Factors factors(BFloat16);
  const Tensor bias = random_tensor({BFloat16, {5}}, 3);
  const ReduceOptions shared{.bias = bias, .block = 32};
  const Tensor expected = reference::matmul(factors.a, factors.b, shared);
  const auto work = [&](Group group) {
    const auto run = [&](const Cuts& cuts) {
      ReduceOptions options = shared;
      const TensorView piece = factors.piece(cuts, group.rank(), options);
      return group.reduce_sharded(Reduction::Matmul, piece, options)[0];
    };
    EXPECT_TRUE(
        fails_with(ErrorKind::InvalidArgument, "cut at 100", [&] { run({0, 32, 100, 200}); }));
    EXPECT_TRUE(same_bits(expected, run({0, 32, 160, 200})));
    EXPECT_TRUE(same_bits(expected, run({0, 96, 200, 200})));
  };
  std::vector<std::jthread> ranks;
  for (Group& group : Group::threads(3)) ranks.emplace_back(work, std::move(group));
}

TEST(MatmulShards, ErrorsNameTheCause) {
  using enum ErrorKind;
  const Factors factors(Float32);
  const Cuts halves{0, 100, 200};
  EXPECT_TRUE(fails_with(InvalidArgument, "cut at 100, inside a block of 512",
                         [&] { factors.state(halves, 1, {}); }));
  EXPECT_TRUE(fails_with(Mismatch, "disagree on block", [&] {
    merge({factors.state(halves, 0, {.block = 10}), factors.state(halves, 1, {.block = 20})});
  }));
  EXPECT_TRUE(fails_with(InvalidArgument, "holds no bias",
                         [&] { factors.state(halves, 0, {.bias = vector_of(Float32, {1})}); }));
}

}  // namespace
}  // namespace treefold::test
