#include "problem.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "parallel_for.hpp"
#include "reference/reference.hpp"

namespace treefold::test {
namespace {

std::string describe(const ReduceOptions& options) {
  std::string text;
  if (options.axes.list()) text += " axes=" + to_string(*options.axes.list());
  if (options.keepdims) text += " keepdims";
  if (options.dtype) text += fmt::format(" dtype={}", to_string(*options.dtype));
  if (options.accumulate) text += fmt::format(" accumulate={}", to_string(*options.accumulate));
  if (options.index_dtype) text += fmt::format(" index_dtype={}", to_string(*options.index_dtype));
  if (options.skip_nan) text += " skip_nan";
  if (options.correction != 0) text += fmt::format(" correction={}", options.correction);
  if (options.ord != 2) text += fmt::format(" ord={}", options.ord);
  if (options.temperature != 1) text += fmt::format(" temperature={}", options.temperature);
  if (options.k != 1) text += fmt::format(" k={}", options.k);
  if (!options.largest) text += " smallest";
  if (options.reverse) text += " reverse";
  if (options.eps) text += fmt::format(" eps={}", *options.eps);
  return text;
}

/// One id for each row, of which a few are out of range on either side.
Tensor random_ids(const Dims& shape, std::int64_t length, std::mt19937_64& random) {
  std::vector<Number> ids(element_count(shape));
  for (Number& id : ids) {
    id = random() % std::max<std::int64_t>(length, 1);
    if (random() % 16 == 0) id = random() % 2 == 0 ? -1 : length;
  }
  return from_numbers({length % 2 == 0 ? DType::Int64 : DType::Int32, shape}, ids);
}

/// The window's elements as a tensor of their own, reduced along its last axis.
std::vector<Tensor> reduce_window(const Problem& problem, const reference::AxisSplit& axes) {
  const Tensor ordered = store(problem.x.view().permute(axes.kept_then_reduced), {});
  const TensorView rows = ordered.view().reshape({axes.rows, axes.length});
  ReduceOptions options = problem.options;
  options.axes = 1;
  std::vector<Tensor> results = reference::reduce(
      problem.op, rows.slice(1, problem.window->first, problem.window->length), options);
  for (Tensor& result : results) result = {result.owner(), result.view().reshape(axes.with_ones)};
  return results;
}

}  // namespace

std::string to_string(const Case& test_case) {
  std::string text = fmt::format("{} {} {}{}{}", to_string(test_case.op),
                                 to_string(test_case.dtype), to_string(test_case.shape),
                                 describe(test_case.options), to_string(test_case.storage));
  if (test_case.values) text += fmt::format(" values={}", static_cast<int>(*test_case.values));
  if (test_case.where) {
    text += fmt::format(" where={}/{}", to_string(*test_case.where),
                        static_cast<int>(test_case.where_values));
  }
  if (test_case.other) text += " other=" + to_string(*test_case.other);
  if (test_case.weight) text += " weight";
  if (test_case.bias) text += " bias";
  if (const std::string out = to_string(test_case.out); !out.empty()) text += " out:" + out;
  if (test_case.window) {
    text += fmt::format(" window={}+{}", test_case.window->first, test_case.window->length);
  }
  return text;
}

Problem make_problem(const Case& test_case) {
  Problem problem{.name = to_string(test_case),
                  .op = test_case.op,
                  .options = test_case.options,
                  .out = test_case.out,
                  .window = test_case.window};
  std::seed_seq seed(problem.name.begin(), problem.name.end());
  std::mt19937_64 random(seed);
  const reference::AxisSplit axes =
      reference::split_axes(test_case.op, test_case.shape, test_case.options);
  // About a third of the rows get no rare value.
  const auto draw = [&](DType type, const Dims& shape, Values values) {
    return random_tensor({type, shape}, random(), values, axes.length);
  };
  const auto keep = [&](const Tensor& tensor) {
    return problem.operands.emplace_back(tensor).view();
  };

  const Values values = test_case.values.value_or(telling_values(test_case.op));
  problem.x = store(draw(test_case.dtype, test_case.shape, values), test_case.storage);
  ReduceOptions& options = problem.options;
  if (test_case.where)
    options.where = keep(draw(DType::Bool, *test_case.where, test_case.where_values));
  if (test_case.op == Reduction::Dot) {
    options.other =
        keep(draw(test_case.dtype, test_case.other.value_or(test_case.shape), Values::Mixed));
  }
  if (test_case.op == Reduction::LogProb || test_case.op == Reduction::CrossEntropy)
    options.ids = keep(random_ids(axes.kept, axes.length, random));
  if (test_case.weight)
    options.weight = keep(draw(test_case.dtype, {test_case.shape.back()}, Values::Moderate));
  if (test_case.bias)
    options.bias = keep(draw(test_case.dtype, {test_case.shape.back()}, Values::Moderate));

  problem.expected = test_case.window ? reduce_window(problem, axes)
                                      : reference::reduce(test_case.op, problem.x, options);
  return problem;
}

std::vector<Problem> make_problems(const std::vector<Case>& cases) {
  std::vector<Problem> problems(cases.size());
  parallel_for(cases.size(), [&](std::size_t i) { problems[i] = make_problem(cases[i]); });
  return problems;
}

}  // namespace treefold::test
