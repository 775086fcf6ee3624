// GPU schedules that only particular layouts get. Each test checks that its layouts do get them.
#include <gtest/gtest.h>

#include "kinds.hpp"
#include "suite.hpp"

namespace treefold::test {
namespace {

using enum DType;
using enum Reduction;

constexpr std::array<Kernel, 6> kernels{{{Var, BFloat16},
                                         {Sum, Float32},
                                         {ArgMax, Float16},
                                         {Mean, Float64},
                                         {Sum, Int8},
                                         {Softmax, Float32}}};

/// Every kernel but the integer sum, which may take any order and so is never transposed.
void add_ordered(std::vector<Case>& cases, const Dims& shape, const Axes& axes,
                 const Storage& storage) {
  for (const Kernel& kernel : kernels) {
    cases.push_back(
        case_of(kernel.dtype == Int8 ? Kernel{ArgMin, Int8} : kernel, shape, axes, storage));
  }
}

TEST(Schedules, Gathered) {
  std::vector<Case> cases;
  for (const std::int64_t stretch : {9, 48, 77, 251}) {
    add_ordered(cases, {40'000 / stretch, stretch}, {0, 1}, {.order = {1, 0}});
  }
  add_ordered(cases, {3, 27, 61}, {1, 2}, {.order = {0, 2, 1}, .byte_swapped = true});
  add_ordered(cases, {3, 131, 7, 9}, {0, 1, 2, 3},
              {.order = {3, 0, 2, 1}, .steps = {1, -1, 1, -1}});
  add_ordered(cases, {201, 5, 37}, {0, 1, 2}, {.order = {2, 1, 0}});
  add_ordered(cases, {3, 67, 41}, {0, 1, 2}, {.order = {2, 1, 0}});
  add_ordered(cases, {2, 53, 41, 3}, {0, 1, 2, 3}, {.order = {0, 2, 1, 3}, .steps = {1, 1, -1, 1}});
  cases.push_back(case_of(kernels[0], {2, 53, 41, 3}, {1, 2}, {.order = {0, 2, 1, 3}}));
  add_ordered(cases, {301, 101}, {0, 1}, {.order = {1, 0}, .steps = {2, 1}});
  cases.push_back(case_of(kernels[0], {301, 101}, {0, 1}, {.order = {1, 0}}));
  cases.back().where = Dims{301, 101};
  check(cases, {.samples = 2, .gpu_schedule = "^gathered"});
}

TEST(Schedules, Skewed) {
  std::vector<Case> cases;
  add_ordered(cases, {37, 2049}, {0, 1}, {.order = {1, 0}});
  add_ordered(cases, {70, 2008}, {0, 1}, {.order = {1, 0}, .steps = {-1, 1}});
  add_ordered(cases, {3, 22'001}, {0, 1}, {.order = {1, 0}});
  add_ordered(cases, {2, 5, 16'384}, {1, 2}, {.order = {0, 2, 1}, .byte_swapped = true});
  add_ordered(cases, {3, 11, 45, 41}, {0, 1, 2, 3}, {.order = {3, 0, 2, 1}});
  add_ordered(cases, {29, 401, 5}, {0, 1, 2}, {.order = {2, 1, 0}});
  add_ordered(cases, {17, 9, 3, 71}, {0, 1, 2, 3}, {.order = {1, 3, 0, 2}});
  cases.push_back(case_of(kernels[0], {37, 2049}, {0, 1}, {.order = {1, 0}}));
  cases.back().where = Dims{2049};
  check(cases, {.samples = 2, .gpu_schedule = "^skewed"});
}

TEST(Schedules, TransposedWithAShortDensestAxis) {
  std::vector<Case> kept;
  add_ordered(kept, {2, 37, 256, 2}, {1, 2}, {.order = {0, 2, 1, 3}});
  kept.push_back(case_of(kernels[0], {2, 37, 160, 3}, {1, 2}, {.order = {0, 2, 1, 3}}));
  check(kept, {.samples = 2, .gpu_schedule = "^transposed pack=[23]x"});

  std::vector<Case> reduced;
  add_ordered(reduced, {2, 37, 96, 3}, {0, 1, 2, 3}, {.order = {0, 2, 1, 3}});
  check(reduced, {.samples = 2, .gpu_schedule = "^transposed pack=1x(16|32) "});
}

// Memory goes on from the short axis with the next row, or with a later reduced axis.
TEST(Schedules, TransposedWithWhatFollowsTheDensestAxis) {
  std::vector<Case> cases;
  add_ordered(cases, {2, 3, 37, 96}, {0, 1, 3}, {.order = {0, 3, 2, 1}});
  add_ordered(cases, {2, 3, 37, 96}, {0, 1, 2, 3}, {.order = {0, 3, 2, 1}});
  add_ordered(cases, {2, 5, 11, 160}, {1, 2, 3}, {.order = {0, 3, 2, 1}, .steps = {1, -1, 1, 1}});
  check(cases, {.samples = 2, .gpu_schedule = "^transposed pack=1x"});
}

TEST(Schedules, WholeSlabs) {
  std::vector<Case> cases;
  add_ordered(cases, {301, 9, 8}, {1, 2}, {.order = {0, 2, 1}});
  add_ordered(cases, {37, 50, 16}, {1, 2}, {.order = {0, 2, 1}});
  check(cases, {.samples = 2, .gpu_schedule = "^rows pack=1x(8|16) .* groups=([2-9]|[1-9][0-9]) "});
}

TEST(Schedules, GatheredByTheCache) {
  std::vector<Case> rows;
  add_ordered(rows, {5, 2, 1001}, {1, 2}, {.order = {0, 2, 1}});
  rows.push_back(case_of(kernels[0], {2400, 3, 229}, {0, 1, 2}, {.order = {0, 2, 1}}));
  check(rows, {.samples = 2, .gpu_schedule = "^rows"});

  std::vector<Case> columns;
  add_ordered(columns, {3, 37, 401}, {0, 2}, {.order = {2, 1, 0}});
  check(columns, {.samples = 2, .gpu_schedule = "^columns"});
}

// An H100 gives these large blocks rather than a few pieces.
TEST(Schedules, ModestColumns) {
  std::vector<Case> cases;
  add_ordered(cases, {201, 4999}, {0}, {});
  add_ordered(cases, {40, 200, 128}, {1}, {});
  check(cases, {.samples = 2, .gpu_schedule = "^columns"});
}

// On an H100, each compute unit takes a cache line or two of these, and the last takes less.
TEST(Schedules, ColumnsInOneWave) {
  const std::vector<Case> cases{case_of({Sum, Float32}, {2037, 3074}, 0),
                                case_of({Var, Float32}, {2037, 3074}, 0),
                                case_of({ArgMax, Float16}, {2037, 6148}, 0)};
  check(cases, {.samples = 2, .gpu_schedule = "^columns"});
}

// From 3 MiB on, a pack takes in several lines if they are short.
TEST(Schedules, ShortLines) {
  const std::vector<Case> cases{
      case_of({Var, BFloat16}, {7, 80'021, 3}, {0, 1, 2}, {.order = {0, 2, 1}}),
      case_of({Sum, Float32}, {300, 1001, 3}, {1, 2}, {.order = {2, 0, 1}, .steps = {1, 1, -1}}),
      case_of({ArgMax, Float16}, {14'001, 17, 7}, {0, 1, 2}, {.order = {0, 2, 1}}),
      case_of({Mean, Float64}, {4001, 21, 5}, {0, 1, 2}, {.order = {0, 2, 1}}),
      case_of({Var, BFloat16}, {61, 53, 3, 169}, {0, 1, 2}, {.order = {2, 1, 0, 3}}),
      case_of({Sum, Float32}, {2003, 6, 70}, {0, 1}, {.order = {1, 0, 2}})};
  check(cases, {.samples = 2, .gpu_schedule = "^(rows|columns) pack=[0-9]+x(8|16|32) "});
}

TEST(Schedules, TilesOfTransposedResults) {
  std::vector<Case> cases;
  for (const Kernel& kernel : kernels) {
    cases.push_back(case_of(kernel, {3, 67, 45}, 0, {.order = {0, 2, 1}}));
    cases.push_back(case_of(kernel, {5, 130, 2, 3}, 2, {.order = {2, 3, 0, 1}}));
    if (kernel.op == Softmax) continue;  // Its result is dense along the reduced axis.
    cases.push_back(case_of(kernel, {37, 19, 4}, 2, {.order = {1, 0, 2}}));
    cases.push_back(case_of(kernel, {37, 19, 23}, 2, {.order = {1, 0, 2}}));
  }
  check(cases, {.samples = 3, .gpu_schedule = "tile="});
}

// Columns are read as deep packs from 3 MiB on.
TEST(Schedules, DeepColumns) {
  const std::vector<Case> cases{
      case_of({Var, BFloat16}, {1237, 1301}, 0),
      case_of({Var, Float32}, {9, 90'001}, 0),
      case_of({Var, Float16}, {2237, 801}, 0),
      case_of({Sum, BFloat16}, {2237, 801}, 0, {.steps = {-1, 1}}),
      case_of({ArgMax, Float32}, {41, 45, 448}, {0, 1}, {.order = {1, 0, 2}}),
      case_of({Mean, Float32}, {50'001, 17}, 0),
      case_of({Sum, Float64}, {6001, 3, 24}, {0, 1}, {.steps = {2, 1, 1}})};
  check(cases, {.samples = 2, .gpu_schedule = "^columns pack=[0-9]+x([2-9]|[1-9][0-9]) "});
}

TEST(Schedules, RaggedRowsInSteps) {
  const std::vector<Case> cases{case_of({Var, BFloat16}, {8500, 521}, 1),
                                case_of({ArgMax, Float32}, {8500, 784}, 1)};
  check(cases, {.samples = 1, .gpu_schedule = "^rows .* lanes=(8|16) steps=[24] workers=1 "});
  const std::vector<Case> narrow{case_of({ArgMax, Float16}, {4300, 518, 4}, 1)};
  check(narrow, {.samples = 1, .gpu_schedule = "^narrow-columns .* lanes=8 steps=16 workers=1 "});
}

// A row that is one chunk has any number of loads, and the last may end anywhere in a pack.
TEST(Schedules, FittedRows) {
  std::vector<Case> cases;
  for (const std::int64_t length : {37, 100, 129, 333, 577, 768, 1279}) {
    const Dims shape{21, length};
    cases.push_back({Softmax, BFloat16, shape, {.axes = 1}});
    Case& norm = cases.emplace_back(Case{LayerNorm, Float16, shape, {.axes = 1}});
    norm.weight = norm.bias = true;
    if (length > 600) continue;
    cases.push_back({LogProb, Float32, shape, {.axes = 1}, {.byte_swapped = length == 129}});
    cases.push_back({LogSoftmax, Float16, shape, {.axes = 1, .dtype = Float32}});
    cases.back().where = Dims{length};
    cases.push_back({RmsNorm, Float32, shape, {.axes = 1}, {.offset = 4}});
    cases.back().out = {.steps = {length == 129 ? -1 : 2, length == 333 ? 2 : 1}};
  }
  check(cases, {.samples = 3, .all_configs = true});
}

// From 3 MiB on, 16-bit rows give up lanes until they have more loads than lanes.
TEST(Schedules, FittedRowsWithFewLanes) {
  const std::vector<Case> cases{{RmsNorm, BFloat16, {16'001, 100}, {.axes = 1}},
                                {RmsNorm, Float16, {12'301, 129}, {.axes = 1}}};
  check(cases, {.samples = 2, .gpu_schedule = "^rows pack=1x8 loads=(7 lanes=2|5 lanes=4) "});
}

// On an H100 these rows are divided anew among a cluster, which prefetches later rows.
TEST(Schedules, ManyLongRows) {
  check({Case{RmsNorm, BFloat16, {181, 20'001}, {.axes = 1}}},
        {.samples = 1, .gpu_schedule = "^rows"});
}

// Unaligned rows of results go through shared memory, and are stored as aligned vectors.
TEST(Schedules, Outboxes) {
  std::vector<Case> cases;
  for (const DType type : {Float32, Float16}) {
    for (const std::int64_t length : {197, 263, 1025, 9001}) {
      cases.push_back({length < 1000 ? Softmax : RmsNorm, type, {19, length}, {.axes = 1}});
    }
    cases.push_back({LogSoftmax, type, {3, 50'257}, {.axes = 1}});
    cases.push_back({LayerNorm, type, {9, 1024}, {.axes = 1}});
    cases.back().out = {.offset = size_of(type)};
  }
  check(cases, {.samples = 2, .gpu_schedule = "^rows pack=1x[48] loads=[0-9]+ lanes=(8|16|32) "});
}

}  // namespace
}  // namespace treefold::test
