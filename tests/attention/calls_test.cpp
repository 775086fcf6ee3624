// Attention as a call: its errors, its memory, and the generic code that meets its ops.
#include "backend/cuda/cuda.hpp"
#include "drivers/cuda_capture.hpp"
#include "problem.hpp"
#include "support/compare.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

using enum DType;

TensorView stand_in(const Dims& shape, DType type = Float32, Device device = {}) {
  return TensorView::contiguous(nullptr, type, shape, device);
}

TEST(AttentionCalls, ShapesThatDoNotFitAreErrors) {
  struct Case {
    Dims q, k, v;
    std::string_view words;
  };
  for (const Case& each : std::vector<Case>{
           {{4, 5, 8}, {4, 5, 8}, {4, 5, 8}, "the four axes [batch, heads, length, size]"},
           {{2, 4, 5, 8}, {1, 4, 6, 8}, {1, 4, 6, 8}, "their batches differ"},
           {{1, 4, 5, 8}, {1, 2, 6, 8}, {1, 4, 6, 8}, "k has 2 heads, and v 4"},
           {{1, 4, 5, 8}, {1, 3, 6, 8}, {1, 3, 6, 8}, "4 heads of q are no multiple of the 3"},
           {{1, 4, 5, 8}, {1, 0, 6, 8}, {1, 0, 6, 8}, "no multiple of the 0"},
           {{1, 4, 5, 8}, {1, 4, 6, 8}, {1, 4, 7, 8}, "6 keys, and 7 values"},
           {{1, 4, 5, 8}, {1, 4, 6, 9}, {1, 4, 6, 8}, "head size of q is 8, and that of k 9"},
           {{1, 4, 5, 8}, {1, 4, 6, 8}, {1, 4, 6, 257}, "size is at most 256"},
           {{1, 1, (1 << 30) + 1, 8}, {1, 1, 6, 8}, {1, 1, 6, 8}, "a length is at most"}}) {
    EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, each.words, [&] {
      attention(stand_in(each.q), stand_in(each.k), stand_in(each.v));
    }));
  }
}

TEST(AttentionCalls, TypesAndOptionsThatDoNotFitAreErrors) {
  using enum ErrorKind;
  const TensorView x = stand_in({1, 2, 5, 8});
  const auto fails = [&](ErrorKind kind, std::string_view words, const ReduceOptions& options) {
    return fails_with(kind, words, [&] { attention(x, x, x, options); });
  };
  EXPECT_TRUE(fails(InvalidArgument, "`mask` does not fit", {.mask = stand_in({5, 4}, Bool)}));
  EXPECT_TRUE(fails(InvalidArgument, "`mask` does not fit", {.mask = stand_in({1, 1, 1, 5, 5})}));
  EXPECT_TRUE(fails(InvalidType, "`mask` is int64; cast it", {.mask = stand_in({5}, Int64)}));
  EXPECT_TRUE(fails(InvalidArgument, "`scale` must be finite", {.scale = 1e39}));
  EXPECT_TRUE(fails(InvalidType, "always accumulated in float32", {.accumulate = Float64}));
  EXPECT_TRUE(fails(InvalidArgument, "`axis` does not apply", {.axes = 1}));
  EXPECT_TRUE(fails(InvalidArgument, "`gradient` does not apply", {.gradient = x}));
  EXPECT_TRUE(fails(InvalidArgument, "`values` is given as an argument", {.values = x}));
  EXPECT_TRUE(fails_with(InvalidArgument, "`values` is required",
                         [&] { reduce(Reduction::Attention, x, {.other = x}); }));

  const TensorView halves = stand_in(x.shape, Float16);
  const TensorView integers = stand_in(x.shape, Int32);
  EXPECT_TRUE(fails_with(InvalidType, "cast them to one type", [&] { attention(x, x, halves); }));
  EXPECT_TRUE(
      fails_with(InvalidType, "`q` is int32", [&] { attention(integers, integers, integers); }));
  EXPECT_TRUE(fails_with(InvalidType, "`gradient` is float16", [&] {
    attention_backward(x, x, x, halves, {{nullptr, x}, {nullptr, stand_in({1, 2, 5})}});
  }));
  EXPECT_TRUE(fails_with(InvalidArgument, "`statistics` is float32 [1, 2, 5, 8]", [&] {
    attention_mask_backward(x, x, x, x, {{nullptr, x}, {nullptr, x}});
  }));
  EXPECT_TRUE(fails_with(InvalidArgument, "cannot be computed from pieces",
                         [&] { partial(Reduction::Attention, x, 0, {.other = x, .values = x}); }));
}

TEST(AttentionCalls, WritesToAnyLayoutAndOverItsInput) {
  const AttentionProblem problem(Float32, {2, 4, 2, /*queries=*/20, /*keys=*/30});
  const std::vector<Tensor> expected = problem.run({}, OfValues);
  for (const Device device : devices_within(Reach::CpuAndCuda)) {
    const auto spoiled = [&](const Tensor& like, const Storage& storage) {
      return place(store(poisoned(like.view().spec()), storage), device);
    };
    const Tensor q = place(problem.q, device);
    const Tensor k = place(problem.k, device);
    const Tensor v = place(problem.v, device);
    const AttentionSaved saved{spoiled(expected[Result], {.order = {0, 2, 1, 3}}),
                               spoiled(expected[Statistics], {.steps = {1, 1, -1}})};
    attention_forward(q, k, v, {.out = {saved.result, saved.statistics}});
    const Tensor dq = spoiled(problem.q, {.order = {3, 2, 1, 0}});
    const Tensor dk = spoiled(problem.k, {.padding = 3, .offset = 1});
    const Tensor dv = spoiled(problem.v, {.steps = {1, 1, 1, 2}});
    const Tensor gradient = place(problem.gradient, device);
    attention_backward(q, k, v, gradient, saved, {.out = {dq, dk, dv}});
    EXPECT_TRUE(same_bits(expected, {saved.result, saved.statistics, dq, dk, dv}));
    EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "share memory", [&] {
      attention_backward(q, k, v, gradient, saved, {.out = {dq, dk, dk}});
    }));
    attention(q, k, v, {.out = {q}});
    EXPECT_TRUE(same_bits(expected[Result], q));
  }
}

TEST(AttentionCalls, TheWorkspaceIsLinearInTheLength) {
  for (const Device device : devices_within(Reach::EveryDevice)) {
    for (const std::int64_t length : {1 << 12, 1 << 20}) {
      const TensorView x = stand_in({1, 2, length, 64}, BFloat16, device);
      ReduceOptions options{
          .other = x, .values = x, .mask = stand_in({length, length}, Bool, device)};
      const auto most = static_cast<std::size_t>(8 * x.spec().bytes());
      EXPECT_LE(prepare(Reduction::AttentionForward, x, options).workspace_bytes(), most);
      options.gradient = options.result = x;
      options.statistics = stand_in({1, 2, length}, Float32, device);
      EXPECT_LE(prepare(Reduction::AttentionBackward, x, options).workspace_bytes(), most);
    }
  }
}

// The mask is read when the graph is replayed, so one capture serves a cache as it fills.
TEST(AttentionCalls, ACapturedCallFollowsItsMask) {
  if (cuda::list_devices().empty()) GTEST_SKIP() << "no CUDA device";
  constexpr Device device{DeviceKind::Cuda, 0};
  constexpr std::int64_t capacity = 2000;
  AttentionProblem problem(BFloat16, {.queries = 1, .keys = capacity});
  const Tensor q = place(problem.q, device);
  const Tensor k = place(problem.k, device);
  const Tensor v = place(problem.v, device);
  const Tensor mask = poisoned({Bool, {1, 1, 1, capacity}}, device);
  const Tensor result = poisoned(q.view().spec(), device);
  CudaCapture capture;
  capture.record(
      [&] { attention(q, k, v, {.mask = mask, .out = {result}, .stream = capture.stream()}); });
  for (const std::int64_t keys : {1, 600, 1999}) {
    copy(mask_of(Bool, 1, capacity, [&](auto, std::int64_t key) { return key < keys; }), mask,
         capture.stream());
    capture.replay();
    EXPECT_TRUE(same_bits(problem.cut(0, 1, 0, keys).run({}, Result)[0],
                          copy_to(result, {}, capture.stream())));
  }
}

TEST(AttentionCalls, ProgramsTakeItsOps) {
  const Program program = Program::parse(R"(
    input q: f32[1, 2, 5, 64]
    input cache: f32[1, 1, 200, 64]
    input v: f32[1, 1, 150, 64]
    input g: f32[1, 2, 5, 64]
    k = slice(cache, 2, 0, 150)
    r, saved = attention_forward(q, k, v, causal=true, scale=0.25)
    dq, dk, dv = attention_backward(q, k, v, g, r, saved, causal=true, scale=0.25)
    output dv)");
  AttentionProblem problem(Float32, {});
  const Tensor cache = random_tensor({Float32, {1, 1, 200, 64}}, 9, Values::Moderate);
  problem.k = sliced(cache, token_axis, 0, 150);
  problem.causal = true;
  problem.scale = 0.25;
  const NamedTensors outputs =
      program.run({{"q", problem.q}, {"cache", cache}, {"v", problem.v}, {"g", problem.gradient}});
  EXPECT_TRUE(same_bits(problem.run({}, OfValues)[OfValues], outputs.at("dv")));
}

TEST(AttentionCalls, TheTunerTimesItAndKeepsTheBits) {
  AttentionProblem problem(Float32, {2, 4, 2, /*queries=*/60, /*keys=*/70, 16, 24});
  problem.mask = random_tensor({Bool, {2, 1, 60, 70}}, 1);
  const ReduceOptions options{
      .other = problem.k, .values = problem.v, .mask = *problem.mask, .tune = TuneMode::On};
  EXPECT_EQ(prepare(Reduction::Attention, problem.q, options).explain().origin, "tuned");
  EXPECT_TRUE(same_bits(problem.run({}, OfMask, {.tune = TuneMode::Off}),
                        problem.run({}, OfMask, {.tune = TuneMode::On})));
}

}  // namespace
}  // namespace treefold::test
