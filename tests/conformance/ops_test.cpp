// Every op, type and option.
#include <gtest/gtest.h>

#include <cmath>

#include "kinds.hpp"
#include "suite.hpp"

namespace treefold::test {
namespace {

using enum DType;
using enum Reduction;

Case case_in(const Geometry& geometry, Reduction op, DType type, ReduceOptions options = {}) {
  options.axes = geometry.axis;
  if (op == TopK && options.k == 1) options.k = 4;
  return {op, type, geometry.shape, options};
}

/// Goes round the small geometries, with one of the long ones now and then.
class Rotation {
 public:
  const Geometry& next() {
    if (++turn_ % 11 == 0) return long_geometries[turn_ % long_geometries.size()];
    return small_geometries[(turn_ + turn_ / 4) % small_geometries.size()];
  }

 private:
  std::size_t turn_ = 0;
};

TEST(Ops, EveryOpAndType) {
  const std::vector<Geometry> tiny{{{7, 19}, 0}, {{2, 37, 2}, 1}, {{1, 141}, 1}, {{37, 4}, 1}};
  std::vector<Case> cases;
  for (const Reduction op : all_reductions()) {
    for (const DType type : all_dtypes) {
      for (const Geometry& geometry : small_geometries)
        cases.push_back(case_in(geometry, op, type));
      for (const Geometry& geometry : tiny) cases.push_back(case_in(geometry, op, type));
      const std::size_t turn = static_cast<int>(op) + static_cast<int>(type);
      if (turn % 3 != 0) continue;
      // Rows are split by their bytes.
      Geometry geometry = long_geometries[turn % long_geometries.size()];
      std::int64_t& length = geometry.shape[static_cast<int>(geometry.axis)];
      length = length * 4 / size_of(type) | 1;
      cases.push_back(case_in(geometry, op, type));
    }
  }
  check(cases, {.samples = 20, .covers_ops = true});
}

TEST(Ops, SpecialValues) {
  std::vector<Case> cases;
  Rotation rotation;
  for (const Reduction op : all_reductions()) {
    for (const DType type :
         {Float64, Float32, Float16, BFloat16, Float8E4M3FN, Float8E5M2, Int8, Int64}) {
      for (const Values values : {Values::Special, Values::Ties, Values::Sparse, Values::Tiny}) {
        cases.emplace_back(case_in(rotation.next(), op, type)).values = values;
      }
    }
  }
  check(cases, {.samples = 6});
}

TEST(Ops, SkipNan) {
  std::vector<Case> cases;
  Rotation rotation;
  for (const Reduction op : all_reductions()) {
    if (!takes_skip_nan(op)) continue;
    for (const DType type : {Float64, Float32, BFloat16, Float8E4M3FN}) {
      // Rows of two are often all NaN.
      for (const Geometry& geometry : {rotation.next(), Geometry{{300, 2}, 1}}) {
        cases.emplace_back(case_in(geometry, op, type, {.skip_nan = true})).values =
            Values::Special;
      }
    }
  }
  check(cases, {.samples = 3});
}

TEST(Ops, Where) {
  std::vector<Case> cases;
  Rotation rotation;
  for (const Reduction op : all_reductions()) {
    if (!takes_where(op)) continue;
    for (const DType type : {Float32, Float16, Int8, UInt64, Bool}) {
      // Half of the elements, then about one in each row, then a mask that is broadcast.
      for (int mask = 0; mask < 3; ++mask) {
        Case& test_case = cases.emplace_back(case_in(rotation.next(), op, type));
        test_case.where = mask < 2 ? test_case.shape : Dims{test_case.shape.back()};
        if (mask == 1) test_case.where_values = Values::Sparse;
        if (mask == 1 && type != Float32) test_case.values = Values::Ties;
      }
    }
  }
  check(cases, {.samples = 4});
}

TEST(Ops, ResultTypes) {
  std::vector<Case> cases;
  for (const DType from : all_dtypes) {
    for (const DType to : all_dtypes) {
      if (is_float(to) && size_of(to) == 1) continue;
      for (const Reduction op : {Sum, Max, Mean}) {
        cases.emplace_back(case_in({{200, 2}, 1}, op, from, {.dtype = to})).values =
            Values::Special;
      }
    }
  }
  for (const DType index : {Int16, Int32, UInt32}) {
    cases.push_back(case_in({{7, 300}, 1}, ArgMin, Float32, {.dtype = index}));
    cases.push_back(case_in({{300, 7}, 0}, MaxWithIndex, Float16, {.index_dtype = index}));
  }
  check(cases, {.samples = 3});
}

// With no axis to reduce, a sum is a conversion.
TEST(Ops, EveryNarrowFloatConverts) {
  std::vector<Problem> problems;
  for (const DType type : {Float16, BFloat16, Float8E4M3FN, Float8E5M2}) {
    std::vector<std::uint64_t> bits(1U << (8 * size_of(type)));
    for (std::size_t i = 0; i < bits.size(); ++i) bits[i] = i;
    const Tensor x = from_bits({type, {std::ssize(bits)}}, bits);
    const std::string name(to_string(type));
    const std::vector<Number> values = read_numbers(x);
    problems.push_back({"every " + name,
                        Sum,
                        x,
                        {.axes = Axes::none(), .dtype = Float32},
                        {vector_of(Float32, values)}});
    if (size_of(type) == 1) continue;

    for (const DType wide : {Float32, Float64}) {
      std::vector<Number> near_ties;
      for (std::size_t i = 1; i < values.size(); ++i) {
        const std::uint64_t tie = reference::encode(wide, (values[i - 1] + values[i]) / 2);
        for (const int step : {-1, 0, 1}) near_ties.push_back(reference::decode(wide, tie + step));
      }
      problems.push_back({"ties between " + name + " from " + std::string(to_string(wide)),
                          Sum,
                          vector_of(wide, near_ties),
                          {.axes = Axes::none(), .dtype = type},
                          {vector_of(type, near_ties)}});
    }
  }
  check(problems, {.samples = 4});
}

TEST(Ops, WideAccumulators) {
  std::vector<Case> cases;
  Rotation rotation;
  for (const Reduction op : {Sum, Prod, Mean, Var, Std, VarMean, Norm, LogSumExp, Dot, LogProb,
                             Softmax, LogSoftmax, RmsNorm, LayerNorm}) {
    for (const DType type : {Float32, Float16, BFloat16}) {
      cases.push_back(case_in(rotation.next(), op, type, {.accumulate = Float64}));
      cases.push_back(
          case_in(rotation.next(), op, type, {.dtype = type == Float32 ? Float64 : Float32}));
    }
  }
  check(cases, {.samples = 2});
}

TEST(Ops, TheirOwnOptions) {
  std::vector<Case> cases;
  for (const DType type : {Float64, Float32, BFloat16}) {
    for (const Geometry& geometry : small_geometries) {
      const auto add = [&](Reduction op, const ReduceOptions& options) -> Case& {
        return cases.emplace_back(case_in(geometry, op, type, options));
      };
      for (const double correction : {1.0, 0.3, 5.0, -1.0}) add(Std, {.correction = correction});
      for (const double ord : {0.0, 0.5, 1.0, 3.0, -1.5, double{INFINITY}, -double{INFINITY}}) {
        add(Norm, {.ord = ord});
      }
      add(LogProb, {.temperature = 0.7});
      add(CrossEntropy, {.ignore_index = 0, .temperature = 3});
      add(Dot, {}).other = Dims{geometry.shape.back()};
      add(RmsNorm, {.eps = 0.25}).weight = true;
      add(LayerNorm, {.eps = 0}).bias = true;
      Case& both = add(LayerNorm, {});
      both.weight = both.bias = true;
    }
  }
  check(cases, {.samples = 3});
}

TEST(Ops, TopK) {
  std::vector<Case> cases;
  const std::vector<Geometry> geometries{{{70, 1}, 1},  {{9, 33}, 1},     {{3, 1025}, 1},
                                         {{300, 7}, 0}, {{2, 130, 3}, 1}, {{2, 40'000}, 1},
                                         {{131, 8}, 1}, {{21, 64}, 1},    {{5, 1000}, 1}};
  constexpr std::array types{Float32, BFloat16, Float64, Int8, Float8E5M2,
                             UInt64,  Float16,  Bool,    Int32};
  constexpr std::array kinds{Values::Mixed, Values::Ties, Values::Special, Values::Sparse};
  for (const auto& [shape, axis] : geometries) {
    const std::int64_t length = shape[static_cast<int>(axis)];
    for (const std::int64_t k : {0L, 1L, 2L, 7L, 50L, 257L, 1024L, 5000L, length}) {
      if (k > length) continue;
      for (const Values values : kinds) {
        const std::size_t turn = cases.size();
        Case test_case{TopK,
                       types[turn % types.size()],
                       shape,
                       {.axes = axis, .k = k, .largest = turn % 5 < 3}};
        if (turn % 7 == 0) test_case.options.index_dtype = Int32;
        test_case.values = values;
        cases.push_back(test_case);
      }
    }
  }
  check(cases, {.samples = 3});
}

TEST(Ops, EmptyTensorsAndScalars) {
  constexpr std::array extrema{Min,    Max,    AbsMax,       ArgMin,
                               ArgMax, MinMax, MinWithIndex, MaxWithIndex};
  std::vector<Case> cases;
  for (const Reduction op : all_reductions()) {
    const bool is_extremum = std::ranges::count(extrema, op) > 0;
    for (const DType type : {Float32, Int16}) {
      cases.push_back(case_in({{0, 5}, 1}, op, type));
      if (op == TopK) continue;
      if (!is_extremum) cases.push_back(case_in({{3, 0}, 1}, op, type));
      cases.push_back({op, type, {}});
      cases.push_back({op, type, {3, 50}, {.axes = Axes::none()}});
    }
  }
  check(cases, {.samples = 4});
}

}  // namespace
}  // namespace treefold::test
