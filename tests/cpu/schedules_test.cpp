// Shapes that reach each named schedule, at sizes that the conformance suite's small cases do not.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <tuple>
#include <vector>

#include "backend/cpu/cpu.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"
#include "reference/reference.hpp"
#include "support/compare.hpp"
#include "support/coverage.hpp"
#include "support/processor.hpp"
#include "support/tensors.hpp"
#include "treefold/treefold.hpp"

namespace treefold::cpu {
namespace {

using enum Reduction;

struct Case {
  std::string_view schedule;  ///< Of a float32 sum on three threads.
  Dims shape;
  Dims axes;
  test::Storage storage{};
};

const std::vector<Case> cases{
    {"elementwise", {70001, 1}, {1}},
    {"rows", {50, 2100}, {1}},
    {"rows", {333, 253}, {1}},
    {"rows", {5003, 8}, {1}},
    {"rows", {4, 29, 30, 31}, {0, 2, 3}},
    {"split-rows", {40, 29, 10, 11}, {0, 2, 3}},
    {"split-rows", {37, 70, 32}, {0, 2}},
    {"split-rows", {1100, 131}, {0, 1}, {.padding = 8}},
    {"split-rows", {300, 397}, {0, 1}, {.padding = 16}},
    {"rows", {150, 45, 9, 6}, {1, 3}},
    {"split-rows", {401, 17, 7}, {0, 1, 2}, {.order = {0, 2, 1}}},
    {"split-rows", {150001}, {0}},
    {"split-short-rows", {301, 70, 3}, {0, 2}},
    {"rows", {9, 40, 11, 5}, {0, 2, 3}, {.order = {3, 0, 1, 2}}},
    {"short-rows", {20011, 3}, {1}},
    {"short-rows", {7001, 9}, {1}},
    {"short-rows", {4003, 17}, {1}},
    {"short-rows", {2100, 19}, {1}},
    {"columns", {21, 5003}, {0}},
    {"columns", {5, 260, 30}, {0}, {.order = {0, 2, 1}}},
    {"columns", {300, 9, 20}, {1}},
    {"columns", {70, 37, 45}, {0}, {.padding = 8}},
    {"columns", {3, 67, 9, 131}, {1}, {.steps = {1, -1, 2, 1}}},
    {"columns", {20, 301, 5, 3}, {0, 2}},
    {"columns", {3, 13, 96, 70}, {0, 2}},
    {"narrow-columns", {130, 67, 3}, {1}},
    {"split-columns", {2500, 45}, {0}},
    {"split-columns", {15001, 7}, {0}},
    {"split-columns", {1601, 333}, {0}},
    {"split-narrow-columns", {30001, 3}, {0}},
    {"split-narrow-columns", {20003, 5}, {0}},
    {"macro-tiled-elementwise", {1, 263, 301}, {0}, {.order = {0, 2, 1}}},
    {"macro-tiled-columns", {3, 139, 5, 71}, {0}, {.order = {0, 3, 2, 1}, .steps = {1, -1, 1, 2}}},
    {"macro-tiled-short-rows", {131, 150, 5}, {2}, {.order = {1, 0, 2}}},
    {"split-reduce-columns", {2, 150, 384}, {1, 2}, {.order = {0, 2, 1}, .steps = {-1, 1, 1}}},
    {"split-reduce-columns", {9, 50, 4, 32}, {0, 1, 2, 3}, {.order = {3, 0, 2, 1}}},
    {"split-reduce-split-rows", {41, 128, 32}, {0, 1, 2}, {.order = {1, 0, 2}}},
    {"sliced-split-reduce-columns", {5, 50001, 8}, {1, 2}, {.order = {0, 2, 1}}},
    {"split-reduce-sliced-split-reduce-columns", {3, 81920, 8}, {0, 1, 2}, {.order = {0, 2, 1}}},
    {"buffered-columns", {40, 91, 93}, {0}, {.order = {0, 2, 1}}},
    {"skewed-columns", {3, 101, 67}, {1, 2}, {.order = {0, 2, 1}, .steps = {-1, 1, 1}}},
    {"skewed-columns", {5, 131, 51}, {1, 2}, {.order = {2, 0, 1}}},
    {"skewed-columns", {2, 1100, 54}, {0, 1, 2}, {.order = {0, 2, 1}}},
    {"skewed-columns", {17, 67, 123}, {0, 1, 2}, {.order = {2, 1, 0}}},
    {"skewed-columns", {3, 41, 37, 53}, {0, 1, 2, 3}, {.order = {3, 2, 1, 0}}},
    {"skewed-columns", {3, 41, 37, 53}, {1, 2, 3}, {.order = {3, 2, 1, 0}}},
    {"skewed-columns", {3, 21, 57, 77}, {0, 2, 3}, {.order = {3, 2, 1, 0}}},
    {"skewed-columns", {2, 5, 23, 13, 41}, {1, 2, 3, 4}, {.order = {0, 4, 3, 2, 1}}},
    {"skewed-columns", {70, 601}, {0, 1}, {.order = {1, 0}, .steps = {2, 1}}},
    {"skewed-columns", {35, 2503}, {0, 1}, {.order = {1, 0}, .steps = {-1, 1}}},
    {"skewed-columns", {401, 113, 3}, {0, 1, 2}, {.order = {1, 0, 2}}},
    {"split-short-rows", {11, 71, 3, 67}, {0, 2, 3}, {.order = {0, 3, 1, 2}}},
    {"columns", {41, 1501}, {0}, {.steps = {1, 4}}},
    {"transposed", {2, 211, 173}, {1, 2}, {.order = {0, 2, 1}, .byte_swapped = true}},
    {"transposed", {70, 601}, {0, 1}, {.order = {1, 0}, .steps = {2, 1}, .byte_swapped = true}},
    {"transposed", {5, 9, 3, 401}, {0, 1, 2, 3}, {.order = {1, 3, 0, 2}}},
    {"split-rows", {128, 301}, {0, 1}, {.order = {1, 0}, .steps = {1, -1}}},
    {"transposed", {128, 401}, {0, 1}, {.order = {1, 0}, .steps = {1, -1}}},
    {"transposed", {3, 3, 17001}, {0, 1, 2}, {.order = {0, 2, 1}}},
    {"transposed", {15, 2801, 5}, {0, 1, 2}, {.order = {1, 0, 2}}},
};

std::string schedule_name(const TensorView& x, const ReduceOptions& options) {
  const std::string schedule = prepare(Sum, x, options).explain().schedule;
  return schedule.substr(0, schedule.find(' '));
}

/// A copy whose last byte is followed by a page that cannot be read.
Tensor before_guard_page(const TensorView& x) {
  const ByteRange range = byte_range(x);
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  const std::int64_t usable = round_up(range.size(), page);
  void* const pages =
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT_EQ(mprotect(advance(pages, usable), page, PROT_NONE), 0);
  TensorView copy = x;
  copy.data = advance(pages, usable - range.end);
  std::memcpy(advance(copy.data, range.begin), advance(x.data, range.begin), range.size());
  return {std::shared_ptr<void>(pages, [=](void* start) { munmap(start, usable + page); }), copy};
}

TEST(Schedules, EachGivesTheReferenceBits) {
  const std::vector<std::pair<Reduction, DType>> calls{
      {Sum, DType::Float32},       {VarMean, DType::BFloat16}, {Var, DType::Float64},
      {ArgMin, DType::Float32},    {MinMax, DType::Float16},   {CountNonzero, DType::UInt8},
      {MaxWithIndex, DType::Int8}, {Softmax, DType::Float16},  {LogSumExp, DType::Float64}};
  // Under a slow checker, a case gets every other call, and a call gets one instruction set.
  const bool takes_turns = test::coverage() == test::Coverage::Smoke;
  int drawn = 0;
  for (const auto& [schedule, shape, axes, storage] : cases) {
    SCOPED_TRACE(to_string(shape) + to_string(storage));
    const ReduceOptions options{.axes = axes, .threads = 3, .tune = TuneMode::Off};
    EXPECT_EQ(schedule_name(test::lay_out({DType::Float32, shape}, storage), options), schedule);
    // The largest cases are there for schedules that only the first three calls take.
    const std::size_t count = element_count(shape) > 1 << 20 ? 3 : calls.size();
    auto turn = static_cast<std::size_t>(shape[0]);
    for (const auto& [op, type] : std::span(calls).first(count)) {
      if (takes_turns && drawn++ % 2 == 1) continue;
      const Tensor x = before_guard_page(
          store(random_tensor({type, shape}, 7, test::telling_values(op)), storage));
      const std::vector<Tensor> expected = reference::reduce(op, x, options);
      std::vector<std::string> names = instruction_sets();
      if (takes_turns) names = {names[turn % names.size()]};
      for (const std::string& name : names) {
        const bool one_stream = turn++ % 2 == 1;
        const test::AsProcessor processor(name, one_stream);
        EXPECT_TRUE(test::same_bits(expected, reduce(op, x, options)))
            << to_string(op) << ' ' << name << (one_stream ? " one-stream" : "");
      }
    }
  }
}

TEST(Schedules, ThreadsShareATopK) {
  const std::vector<std::pair<Dims, Dims>> problems{
      {{200'003}, {0}}, {{301, 701}, {1}}, {{701, 301}, {0}}};
  for (const auto& [shape, axes] : problems) {
    SCOPED_TRACE(to_string(shape));
    const ReduceOptions options{.axes = axes, .k = 9, .threads = 3, .tune = TuneMode::Off};
    const Tensor x = test::random_tensor({DType::Float32, shape}, 7, test::Values::Ties);
    const std::string schedule = prepare(TopK, x, options).explain().schedule;
    EXPECT_TRUE(schedule.ends_with("threads=3")) << schedule;
    EXPECT_TRUE(test::same_bits(reference::reduce(TopK, x, options), reduce(TopK, x, options)));
  }
}

TEST(Schedules, OneStreamChangesTheScheduleButNotTheBits) {
  const std::vector<std::tuple<Dims, Dims, test::Storage>> problems{
      {{7, 9, 3136}, {0, 2}, {}}, {{2'200'003}, {0}, {}},
      {{1100, 1024}, {1}, {}},    {{140'001, 8}, {1}, {}},
      {{100'001, 3}, {0}, {}},    {{100'001, 3}, {0, 1}, {.order = {1, 0}}}};
  for (const auto& [shape, axes, storage] : problems) {
    SCOPED_TRACE(to_string(shape));
    const ReduceOptions options{.axes = axes, .threads = 1, .tune = TuneMode::Off};
    const Tensor x = before_guard_page(
        store(random_tensor({DType::Float32, shape}, 7, test::telling_values(Sum)), storage));
    const std::vector<Tensor> expected = reference::reduce(Sum, x, options);
    std::set<std::string> schedules;
    for (const bool one_stream : {false, true}) {
      const test::AsProcessor processor(instruction_sets().front(), one_stream);
      schedules.insert(prepare(Sum, x, options).explain().schedule);
      EXPECT_TRUE(test::same_bits(expected, reduce(Sum, x, options))) << one_stream;
    }
    EXPECT_EQ(schedules.size(), 2) << *schedules.begin();
  }
}

TEST(Schedules, AStreamMayFetchPastTheEndOfItsInput) {
  const Tensor row = test::random_tensor({DType::Float32, {1, 1001}}, 7);
  const Tensor x = Tensor::empty({DType::Float32, {7000, 1001}});
  for (std::int64_t i = 0; i < 7000; ++i) {
    std::memcpy(x.view().slice(0, i, 1).data, row.data(), row.view().spec().bytes());
  }
  const test::AsProcessor processor(instruction_sets().front(), /*prefers_one_stream=*/true);
  const Tensor sums = sum(before_guard_page(x), {.axes = 1});
  const std::uint64_t expected = test::read_bits(reference::reduce(Sum, row)[0])[0];
  EXPECT_EQ(std::ranges::count(test::read_bits(sums), expected), 7000);
}

TEST(Schedules, RowsOfEveryShortLengthGiveTheReferenceBits) {
  const ReduceOptions options{.axes = 1, .strategy = {{.use_planes = true}}};
  for (const auto& [op, type] : {std::pair(VarMean, DType::BFloat16),
                                 {Var, DType::Float64},
                                 {Sum, DType::Float32},
                                 {Prod, DType::Float16}}) {
    for (const std::string& name : instruction_sets()) {
      const test::AsProcessor processor(name);
      for (std::int64_t length = 1; length <= 300; ++length) {
        const Tensor x = test::random_tensor({type, {3, length}}, 7, test::telling_values(op));
        ASSERT_TRUE(test::same_bits(reference::reduce(op, x, options), reduce(op, x, options)))
            << to_string(op) << ' ' << name << ' ' << length;
      }
    }
  }
}

// A few rows are too small to stream, so they show what the rows of the large result must be. Rows
// of odd length share cache lines, which are streamed whole; instruction sets take turns on those.
TEST(Schedules, StreamedResultsHaveTheSameBitsAtAnyAlignment) {
  constexpr std::int64_t distinct_rows = 3;
  constexpr std::uint8_t untouched = 0xa5;
  const std::vector<std::string> names = instruction_sets();
  std::size_t turn = 0;
  for (const auto& [type, length] : {std::pair(DType::Float32, 4096),
                                     {DType::BFloat16, 4096},
                                     {DType::Float16, 4096},
                                     {DType::Float32, 49},
                                     {DType::BFloat16, 4001},
                                     {DType::Float16, 101}}) {
    const Tensor rows = test::random_tensor({type, {distinct_rows, length}}, 3);
    const Tensor expected = rms_norm(rows);
    const std::int64_t bytes = rows.view().spec().bytes();
    const std::int64_t repeats = (std::int64_t{16} << 20) / bytes + 1;
    const Tensor x = Tensor::empty({type, {repeats * distinct_rows, length}});
    for (std::int64_t i = 0; i < repeats; ++i) {
      std::memcpy(advance(x.data(), i * bytes), rows.data(), bytes);
    }
    for (const int offset : {64, 20}) {
      const std::string& name = names[length % 2 == 0 ? 0 : turn++ % names.size()];
      const test::AsProcessor processor(name, offset == 64);
      const Tensor block = Tensor::empty({DType::UInt8, {offset + repeats * bytes + 1}});
      std::memset(block.data(), untouched, block.shape()[0]);
      auto* out = block.data<std::uint8_t>() + offset;
      rms_norm(x, {.out = {TensorView::contiguous(out, type, x.shape())}, .threads = 3});
      for (std::int64_t i = 0; i < repeats; ++i) {
        ASSERT_EQ(std::memcmp(out + i * bytes, expected.data(), bytes), 0) << length << " at " << i;
      }
      EXPECT_EQ(out[-1], untouched);
      EXPECT_EQ(out[repeats * bytes], untouched);
    }
  }
}

// A result that starts off a cache line is not streamed.
TEST(Schedules, StreamedWordsHaveTheSameBitsAtAnyAlignment) {
  const Tensor x =
      test::random_tensor({DType::Float64, {3, 1 << 20}}, 5, test::telling_values(Max));
  const Tensor block = Tensor::empty({DType::Int64, {(1 << 20) + 1}});
  for (const auto& [op, type] : {std::pair(Sum, DType::Float64), {ArgMax, DType::Int64}}) {
    const TensorView shifted = TensorView::contiguous(advance(block.data(), 8), type, {1 << 20});
    const std::vector<Tensor> expected = reduce(op, x, {.axes = 0, .out = {shifted}});
    for (const std::string& name : instruction_sets()) {
      const test::AsProcessor processor(name);
      EXPECT_TRUE(test::same_bits(expected, reduce(op, x, {.axes = 0}))) << name;
    }
  }
}

TEST(Schedules, AMinimumAndAMaximumShareOnePass) {
  const TensorView x = test::lay_out({DType::Float32, {100000}}, {});
  const std::string source = prepare(MinMax, x, {}).explain().source;
  ASSERT_NE(source.find("fold"), std::string::npos);
  EXPECT_EQ(source.find("fold"), source.rfind("fold")) << source;
}

TEST(Schedules, EveryStrategyIsHonoured) {
  const TensorView x = test::lay_out({DType::Float32, {100, 1000}}, {});
  for (const int axis : {0, 1}) {
    for (const char* name : {"unit", "plane", "shared", "shared-plane"}) {
      const ReduceStrategy strategy = parse_strategy(name);
      EXPECT_EQ(prepare(Sum, x, {.axes = axis, .strategy = strategy}).explain().strategy, strategy);
    }
  }
}

TEST(Schedules, SmallInputsStayOnTheCallingThread) {
  const Plan plan = prepare(Sum, test::lay_out({DType::Float32, {4096}}, {}), {.threads = 64});
  EXPECT_TRUE(plan.explain().schedule.ends_with("threads=1"));
  EXPECT_EQ(plan.workspace_bytes(), 0);
}

TEST(Schedules, TheWorkspaceIsASmallPartOfTheInput) {
  const std::vector<std::optional<ReduceStrategy>> strategies{{}, {{false, true}}, {{true, true}}};
  for (std::int64_t rows = 1; rows < 1 << 26; rows *= 8) {
    for (const Dims& axes : {Dims{0}, Dims{1}, Dims{0, 1}}) {
      const TensorView x =
          test::lay_out({DType::BFloat16, {rows, (1 << 26) / rows}}, {.order = {1, 0}});
      for (const auto& strategy : strategies) {
        const Plan plan = prepare(VarMean, x, {.axes = axes, .strategy = strategy, .threads = 64});
        EXPECT_LE(plan.workspace_bytes(), x.spec().bytes() / 50 + (1 << 20))
            << plan.explain().schedule;
      }
    }
  }
}

TEST(Schedules, TheWorkspaceIsSmallForEveryOrderOfAxes) {
  for (const Dims& shape :
       {Dims{16, 64, 128, 128}, Dims{17, 63, 129, 125}, Dims{3, 2048, 2047, 8}}) {
    Dims order{0, 1, 2, 3};
    do {
      const TensorView x = test::lay_out({DType::BFloat16, shape}, {.order = order});
      for (const Dims& axes : {Dims{1}, Dims{2, 3}, Dims{0, 2, 3}, Dims{0, 1, 2, 3}}) {
        for (const Reduction op : {VarMean, ArgMax}) {
          const Plan plan = prepare(op, x, {.axes = axes, .threads = 16});
          EXPECT_LE(plan.workspace_bytes(), x.spec().bytes() / 50 + (1 << 20))
              << plan.explain().schedule;
        }
      }
    } while (std::next_permutation(order.begin(), order.end()));
  }
}

TEST(Schedules, SoftmaxTakesEachExponentialOnce) {
  const TensorView x = test::lay_out({DType::Float32, {64, 50000}}, {});
  const std::string source = prepare(Softmax, x, {.threads = 1}).explain().source;
  ASSERT_NE(source.find("exp"), std::string::npos);
  EXPECT_EQ(source.find("exp"), source.rfind("exp")) << source;
}

}  // namespace
}  // namespace treefold::cpu
