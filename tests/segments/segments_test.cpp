// The bits of `segment_reduce`. A GPU compiles two kernels for nearly every problem, so by default
// it runs a sample of them.
#include <random>

#include "backend/cpu/cpu.hpp"
#include "conformance/parallel_for.hpp"
#include "problem.hpp"
#include "support/compare.hpp"
#include "support/coverage.hpp"
#include "support/devices.hpp"

namespace treefold::test {
namespace {

using enum DType;
using enum Reduction;
using Lengths = std::vector<std::int64_t>;
using Problems = std::vector<SegmentProblem>;

/// OpenCL runs the first `on_opencl`, and CUDA the first `on_cuda`.
void expect_all(const Problems& problems, std::size_t on_opencl, std::size_t on_cuda = 1000) {
  for (const Device device : test_devices()) {
    std::size_t count = device.kind == DeviceKind::OpenCl ? on_opencl
                        : device.kind == DeviceKind::Cuda ? on_cuda
                                                          : problems.size();
    if (coverage() == Coverage::Full) count = problems.size();
    if (coverage() == Coverage::Smoke) count = std::min<std::size_t>(count, 19);
    parallel_for(std::min(count, problems.size()),
                 [&](std::size_t i) { expect_plain_bits(problems[i], device); });
  }
}

/// On both sides of every length at which a back end changes its ways.
const Lengths telling_lengths{0, 1, 2, 3, 7, 8, 0, 0, 16, 17, 33, 64, 65, 3, 257, 1, 600};

Lengths with(Lengths lengths, const Lengths& more) {
  lengths.insert(lengths.begin() + 5, more.begin(), more.end());
  return lengths;
}

Lengths random_lengths(std::size_t count, std::int64_t below) {
  std::mt19937 random(7);
  Lengths lengths(count);
  for (std::int64_t& length : lengths) length = static_cast<std::int64_t>(random() % below);
  return lengths;
}

TEST(Segments, EveryOpAndType) {
  const std::vector<Reduction> ops = one_pass_ops();
  Problems problems;
  // The numbers of ops and types have no common factor, so this goes through every pair.
  for (std::size_t i = 0; i < ops.size() * all_dtypes.size(); ++i) {
    problems.push_back({.op = ops[(i + 6) % ops.size()],
                        .type = all_dtypes[i % all_dtypes.size()],
                        .lengths = with(telling_lengths, {i % 2 == 0 ? 9000 : 100}),
                        .shape = i % 2 == 0 ? Dims{0} : Dims{0, 40},
                        .has_where = i % 4 >= 2 && i % 7 != 0});
  }
  expect_all(problems, 2, 2 * ops.size());
}

TEST(Segments, SpecialValuesAndTheRangeRules) {
  Problems problems;
  for (const Reduction op : {Norm, Std, Prod, Mean, VarMean, MaxWithIndex, Min, Sum}) {
    for (const Values values : {Values::Special, Values::Huge, Values::Tiny}) {
      for (const bool skip_nan : {false, true}) {
        if (skip_nan && values != Values::Special) continue;
        problems.push_back({.op = op,
                            .lengths = with(telling_lengths, {20'000}),
                            .values = values,
                            .skip_nan = skip_nan});
      }
    }
  }
  std::swap(problems[0], problems[3]);
  expect_all(problems, 1);
}

TEST(Segments, LengthsDifferAMillionfold) {
  expect_all({{.lengths = with(telling_lengths, {1'100'000, 4096, 4097, 8192, 262'145})},
              {.lengths = random_lengths(3000, 5)},
              {.lengths = random_lengths(1500, 70), .threads = 3},
              {.lengths = Lengths(2000, 0)},
              {.lengths = Lengths(700, 1)},
              {.lengths = Lengths(700, 5)},
              {.lengths = Lengths(700, 16)},
              {.lengths = Lengths(100, 100)},
              {.lengths = with(random_lengths(400, 3), {5000, 64, 128, 4097}), .shape = {0, 12}},
              {.op = ArgMax, .lengths = with(telling_lengths, {300'000}), .values = Values::Ties},
              {.op = Var, .lengths = with(telling_lengths, {300'001})}},
             9);
}

/// The CPU folds many short segments at once, with a kernel of their own for sums and means.
TEST(Segments, ManyShortOnes) {
  Problems problems;
  for (const DType type : {Float64, Float32, Float16, BFloat16, Int16}) {
    for (const Reduction op : {Mean, Std}) {
      const Lengths lengths = with(random_lengths(300, 4), with(telling_lengths, {130, 4200}));
      problems.push_back({.op = op, .type = type, .lengths = lengths});
    }
  }
  problems.push_back({.op = Max, .lengths = Lengths(300, 20)});
  problems.push_back({.op = Max, .lengths = random_lengths(3000, 40)});
  for (const std::string& name : cpu::instruction_sets()) {
    cpu::use_instruction_set(name);
    parallel_for(problems.size(), [&](std::size_t i) { expect_plain_bits(problems[i], {}); });
  }
  cpu::use_instruction_set(cpu::instruction_sets().front());
}

TEST(Segments, IdsInAnyOrder) {
  const Lengths skewed = with(telling_lengths, {40'000});
  Problems problems{
      {.lengths = skewed},
      {.lengths = with(random_lengths(2500, 4), {9000}), .threads = 3},
      {.lengths = with(random_lengths(1100, 3), {300}), .shape = {0, 12}},
      {.lengths = Lengths(32, 3)},
      {.lengths = {5000}},
      {.op = ArgMin, .type = Int8, .lengths = skewed, .index_type = UInt8},
      {.op = Mean, .type = BFloat16, .lengths = skewed, .has_where = true, .index_type = Int32},
      {.type = Float64, .lengths = skewed, .storage = {.steps = {-2}, .byte_swapped = true}},
      {.type = Float16,
       .lengths = skewed,
       .storage = {.offset = 1},
       .index_storage = {.offset = 3}},
      {.op = Dot, .lengths = telling_lengths, .shape = {0, 600}},
      {.op = Var, .lengths = telling_lengths, .shape = {3, 0}, .axis = 1}};
  for (SegmentProblem& problem : problems) problem.by_ids = true;
  expect_all(problems, 5);
}

TEST(Segments, AnyAxisAndStrides) {
  Problems problems;
  const std::vector<Storage> storages{{.order = {2, 0, 1}, .steps = {-1, 1, 2}},
                                      {},
                                      {.order = {1, 2, 0}, .padding = 6, .offset = 1},
                                      {.steps = {1, 0, -1}, .byte_swapped = true}};
  for (const Storage& storage : storages) {
    for (const int axis : {1, 0, 2}) {
      const auto turn = problems.size();
      problems.push_back(
          {.op = turn % 2 == 0 ? Sum : MinWithIndex,
           .type = turn % 4 == 1 ? BFloat16 : Float32,
           .lengths = telling_lengths,
           .shape = {3, 2, 12},
           .axis = axis,
           .storage = storage,
           .has_where = turn % 5 == 4,
           .index_type = turn % 2 == 0 ? UInt16 : Int32,
           .index_storage = {.steps = {-2}, .byte_swapped = turn % 3 == 0},
           .out_storage = {.order = {turn % 2 == 0 ? 2 : 0, 1, turn % 2 == 0 ? 0 : 2},
                           .steps = {1, -1, 1}}});
    }
  }
  problems.push_back({.lengths = telling_lengths, .shape = {0, 1100}});
  problems.push_back({.lengths = with(telling_lengths, {9000}), .shape = {0, 3}});
  problems.push_back({.lengths = {2, 0, 3}, .shape = {1500, 0}, .axis = 1});
  expect_all(problems, 1);
}

}  // namespace
}  // namespace treefold::test
