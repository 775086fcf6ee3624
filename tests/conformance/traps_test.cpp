// Small inputs that show the faults which reduction libraries are prone to. The answers are written
// out, so they check the reference too.
#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>

#include "core/memory.hpp"
#include "reference/reference.hpp"
#include "suite.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "treefold/treefold.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif defined(__aarch64__)
#include <fpu_control.h>
#endif

namespace treefold::test {
namespace {

using enum DType;
using enum Reduction;

constexpr Number inf = INFINITY;
constexpr Number nan = NAN;

Tensor floats(const std::vector<Number>& values) { return vector_of(Float32, values); }
Tensor copies(DType type, int count, Number value) {
  return vector_of(type, std::vector(count, value));
}
Tensor scalar(DType type, Number value) { return from_numbers({type, {}}, {value}); }
Tensor as(const Tensor& owner, const TensorView& view) { return {owner.owner(), view}; }

class Traps : public testing::Test {
 protected:
  void expect(Reduction op, const Tensor& x, const Tensor& result,
              const ReduceOptions& options = {}) {
    const std::string name = "trap " + std::to_string(problems_.size()) + ": " +
                             std::string(to_string(op)) + " " + std::string(to_string(x.dtype())) +
                             " " + to_string(x.shape());
    problems_.push_back({name, op, x, options, {result}});
    EXPECT_TRUE(same_bits({result}, reference::reduce(op, x, options))) << "reference, " << name;
  }

  /// A sampled device gets up to `samples` of the traps, each under one strategy.
  void run(int samples = 100) { check(problems_, {.samples = samples}); }

 private:
  std::vector<Problem> problems_;
};

TEST_F(Traps, NanWinsAtEveryPosition) {
  for (int position = 0; position < 67; ++position) {
    std::vector<std::uint64_t> bits(67, 0x3f800000);
    bits[position] = position % 2 == 0 ? 0x7fc00000 : 0xff812345;
    for (const Reduction op : {Max, Min}) {
      expect(op, from_bits({Float32, {67}}, bits), from_bits({Float32, {}}, {0x7fc00000}));
    }
  }
  run(6);
}

TEST_F(Traps, Extrema) {
  expect(ArgMax, floats({4, nan, 9, nan}), scalar(Int64, 1));
  expect(ArgMin, floats({4, nan, 9, nan}), scalar(Int64, 1));

  std::vector<Number> values(5000);
  values[33] = values[1025] = values[4999] = 7;
  const Tensor sevens = floats(values);
  expect(ArgMax, sevens, scalar(Int64, 33));
  expect(ArgMax, as(sevens, sevens.view().slice(0, 4999, 5000, -1)), scalar(Int64, 0));

  expect(Max, copies(Float32, 3, -inf), scalar(Float32, -inf));
  expect(ArgMax, copies(Float32, 3, -inf), scalar(Int64, 0));
  expect(Max, vector_of(Int32, {-0x1p31}), scalar(Int32, -0x1p31));
  expect(ArgMax, vector_of(Int32, {-0x1p31}), scalar(Int64, 0));

  for (const Tensor& zeros : {floats({-0.0, 0.0}), floats({0.0, -0.0})}) {
    expect(Max, zeros, scalar(Float32, 0.0));
    expect(Min, zeros, scalar(Float32, -0.0));
    expect(ArgMax, zeros, scalar(Int64, 0));
  }
  run();
}

TEST_F(Traps, ZerosAndEmptiness) {
  expect(Sum, copies(Float32, 3, -0.0), scalar(Float32, -0.0));
  expect(Sum, floats({}), scalar(Float32, 0.0));
  expect(Sum, floats({1, -1}), scalar(Float32, 0.0));
  expect(Sum, from_numbers({Float32, {2, 0}}, {}), floats({0, 0}), {.axes = 1});
  expect(Max, from_numbers({Float32, {2, 0}}, {}), floats({}), {.axes = 0});
  expect(Norm, floats({-3, 4}), floats({3, 4}), {.axes = Axes::none()});
  run();
}

TEST_F(Traps, OrderAndAccumulators) {
  const Tensor terms = floats({0x1p24, 1, 1, 1, 1, 1, 1, 1});
  expect(Sum, terms, scalar(Float32, 16777222));
  const Tensor columns = store(terms.view().reshape({8, 1}).broadcast_to({8, 4}), {});
  expect(Sum, columns, copies(Float32, 4, 16777222), {.axes = 0});

  expect(Sum, copies(BFloat16, 600, 1), scalar(BFloat16, 600));
  expect(Sum, copies(Float16, 3000, 1), scalar(Float16, 3000));
  expect(Mean, vector_of(Float16, {48000, 32000}), scalar(Float16, 40000));
  expect(Mean, vector_of(Int32, {2e9, 2e9}), scalar(Float64, 2e9));

  const Tensor wide = vector_of(Int64, {0x1p53L, 0x1p53L + 1});
  expect(Max, wide, scalar(Int64, 0x1p53L + 1));
  expect(ArgMax, wide, scalar(Int64, 1));
  expect(Sum, wide, scalar(Int64, 0x1p54L + 1));

  expect(Norm, floats({0x3p70, 0x4p70}), scalar(Float32, 0x5p70), {.accumulate = Float64});
  // Through float32, the sum would round to a tie and then down to 1.
  expect(Sum, vector_of(BFloat16, {1, 0x1p-8, 0x1p-40}), scalar(BFloat16, 1 + 0x1p-7),
         {.accumulate = Float64});
  run();
}

TEST_F(Traps, Variance) {
  expect(Var, floats({8192, 8193, 8194}), scalar(Float32, 1), {.correction = 1});
  expect(Var, copies(Float32, 300, 0.1), scalar(Float32, 0));
  expect(Var, copies(Float32, 3, 1e20), scalar(Float32, 0));
  expect(Var, copies(Float32, 3, 3e38), scalar(Float32, 0));
  expect(Var, floats({inf}), scalar(Float32, nan));
  expect(Var, floats({1, inf}), scalar(Float32, nan));
  expect(Var, floats({1, 2, -inf}), scalar(Float32, nan));
  expect(Var, floats({1, 2}), scalar(Float32, nan), {.correction = 2});
  run();
}

TEST_F(Traps, Logarithms) {
  expect(LogSumExp, floats({-inf, -inf}), scalar(Float32, -inf));
  expect(LogSumExp, floats({inf, inf, 0}), scalar(Float32, inf));
  std::vector<Number> masked(4096, -inf);
  masked.push_back(0);
  expect(LogSumExp, floats(masked), scalar(Float32, 0));
  const Tensor id = scalar(Int64, 0);
  expect(LogProb, copies(BFloat16, 2, 32), scalar(Float32, -std::log(2.0)), {.ids = id});
  run();
}

TEST_F(Traps, Strides) {
  const Tensor cube =
      from_numbers({Float32, {2, 3, 2}}, {0, 1, 10, 11, 20, 21, 100, 101, 110, 111, 120, 121});
  expect(Sum, as(cube, cube.view().slice(0, 1, 2, -1)),
         from_numbers({Float32, {2, 2}}, {330, 333, 30, 33}), {.axes = 1});

  const Tensor buffer = floats({1, 2, 99, 4, 8, 99});
  expect(Sum, as(buffer, TensorView::strided(buffer.data(), Float32, {2, 2}, {3, 1})),
         floats({3, 12}), {.axes = 1});
  expect(Sum, as(buffer, TensorView::strided(buffer.data(), Float32, {2, 1, 2}, {3, 777, 1})),
         floats({3, 12}), {.axes = {1, 2}});

  expect(Sum, store(floats({1.5, -2.5}), {.offset = 1}), scalar(Float32, -1));
  run();
}

TEST_F(Traps, OffsetsChangeNoBit) {
  const Tensor x = random_tensor({Float32, {1500}}, 1);
  const Tensor total = reference::reduce(Sum, x).front();
  for (int offset = 0; offset < 16; ++offset) expect(Sum, store(x, {.offset = 4 * offset}), total);
  run(3);
}

TEST_F(Traps, BatchSizeChangesNoBit) {
  for (const std::int64_t length : {24, 1000}) {
    const Tensor row = random_tensor({Float32, {length}}, 2);
    const Number total = read_numbers(reference::reduce(Sum, row).front()).front();
    for (const int batch : {1, 2, 131, 132, 133, 255, 256, 257, 1057}) {
      expect(Sum, store(row.view().broadcast_to({batch, length}), {}),
             copies(Float32, batch, total), {.axes = 1});
    }
  }
  run(4);
}

TEST(TrapsByCall, ImpossibleCallsAreErrors) {
  for (const Device device : test_devices()) {
    const Tensor empty = Tensor::empty({Float32, {2, 0}}, device);
    EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "max", [&] { max(empty, {.axes = 1}); }));
    EXPECT_TRUE(fails_with(ErrorKind::InvalidAxis, "axis 2", [&] { sum(empty, {.axes = 2}); }));
    const TensorView vast{empty.data(), Float32, {0, 1LL << 40, 1LL << 40}, {0, 0, 0}, device};
    EXPECT_THROW(sum(vast, {.axes = 0}), Error);
  }
}

/// Rounds upward and, where the processor can, flushes subnormals to zero. On Arm it also chooses
/// the other format of float16, which has no infinities.
class HostileModes {
 public:
  HostileModes() {
    std::fegetenv(&saved_);
    std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
    _FPU_SETCW(current() | 1U << 24 | 1U << 26);
#endif
  }
  HostileModes(const HostileModes&) = delete;
  HostileModes& operator=(const HostileModes&) = delete;
  ~HostileModes() { std::fesetenv(&saved_); }

  static unsigned current() {
#if defined(__x86_64__)
    return _mm_getcsr() & ~0x3fU;
#elif defined(__aarch64__)
    fpu_control_t modes = 0;
    _FPU_GETCW(modes);
    return modes;
#else
    return std::fegetround();
#endif
  }

 private:
  std::fenv_t saved_{};
};

TEST(TrapsByCall, TheCallersFloatModesNeitherMatterNorChange) {
  const Tensor tiny = from_bits({Float32, {3}}, {0, 1, 0});
  const Tensor few = floats({1, 2, 4});
  const Tensor large = random_tensor({Float32, {3, 400'000}}, 3);
  const Tensor infinite = vector_of(Float16, std::vector<Number>(64, inf));
  const std::vector<Problem> problems{
      {"", Mean, infinite, {.dtype = Float32}, {scalar(Float32, inf)}},
      {"", Any, tiny, {}, {scalar(Bool, 1)}},
      {"", Max, tiny, {}, {from_bits({Float32, {}}, {1})}},
      {"", Sum, tiny, {}, {from_bits({Float32, {}}, {1})}},
      {"", Sum, large, {}, reference::reduce(Sum, large)},
      {"", Var, few, {.correction = 2.6}, reference::reduce(Var, few, {.correction = 2.6})}};
  for (const Device device : test_devices()) {
    for (const Problem& problem : problems) {
      const Tensor x = place(problem.x, device);
      std::vector<Tensor> results;
      {
        const HostileModes modes;
        const unsigned before = HostileModes::current();
        results = reduce(problem.op, x, problem.options);
        EXPECT_EQ(HostileModes::current(), before) << name_of(device);
      }
      EXPECT_TRUE(same_bits(problem.expected, results))
          << to_string(problem.op) << " on " << name_of(device);
    }
  }
}

TEST(TrapsByCall, AResultMayOverwriteItsInput) {
  const Tensor x = random_tensor({Float32, {70, 300}}, 4, Values::Moderate);
  for (const Device device : test_devices()) {
    const Tensor rows = place(x, device);
    softmax(rows, {.out = {rows}});
    EXPECT_TRUE(same_bits(reference::reduce(Softmax, x), {rows})) << name_of(device);

    const Tensor columns = place(x, device);
    const TensorView last_row = columns.view().slice(0, 69, 1);
    sum(columns, {.axes = 0, .keepdims = true, .out = {last_row}});
    const Tensor totals = reference::reduce(Sum, x, {.axes = 0, .keepdims = true}).front();
    EXPECT_TRUE(same_bits(totals, last_row)) << name_of(device);
  }
}

TEST(TrapsByCall, AHostViewRunsOnAnyDevice) {
  const Tensor x =
      store(random_tensor({Float32, {9, 130}}, 5), {.order = {1, 0}, .steps = {-1, 2}});
  const Tensor mask = random_tensor({Bool, {130}}, 6);
  const std::vector<Tensor> expected = reference::reduce(VarMean, x, {.axes = 1, .where = mask});
  for (const Device device : test_devices()) {
    const std::vector<Tensor> results =
        reduce(VarMean, x, {.axes = 1, .where = mask, .device = device});
    EXPECT_EQ(results.front().device(), Device{});
    EXPECT_TRUE(same_bits(expected, results)) << name_of(device);
  }
}

}  // namespace
}  // namespace treefold::test
