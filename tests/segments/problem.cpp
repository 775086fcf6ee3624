#include "problem.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "support/compare.hpp"
#include "treefold/reduce.hpp"
#include "treefold/tables.hpp"

namespace treefold::test {
namespace {

using Places = std::vector<std::int64_t>;

/// A tensor's bits, seen as three axes with the divided one in the middle.
class Slabs {
 public:
  Slabs(const TensorView& view, int axis)
      : spec_(view.spec()), axis_(axis), bits_(read_bits(view)) {
    for (int i = 0; i < view.rank(); ++i) {
      if (i != axis) (i < axis ? outer_ : inner_) *= view.shape[i];
    }
  }

  Tensor take(const Places& places) const {
    TensorSpec spec = spec_;
    spec.shape[axis_] = std::ssize(places);
    std::vector<std::uint64_t> taken;
    for (std::int64_t slab = 0; slab < outer_; ++slab) {
      for (const std::int64_t place : places) {
        const auto first = bits_.begin() + (slab * spec_.shape[axis_] + place) * inner_;
        taken.insert(taken.end(), first, first + inner_);
      }
    }
    return from_bits(spec, taken);
  }

 private:
  TensorSpec spec_;
  int axis_;
  std::vector<std::uint64_t> bits_;
  std::int64_t outer_ = 1;
  std::int64_t inner_ = 1;
};

struct Division {
  std::int64_t length = 0;
  std::vector<Number> index;
  std::vector<Places> places;  ///< Of each segment's elements.
};

Division divide(const SegmentProblem& problem) {
  Division division{.length = problem.by_ids ? 0 : 3};
  Places ids;
  if (!problem.by_ids) division.index.push_back(division.length);
  for (const std::int64_t length : problem.lengths) {
    Places& places = division.places.emplace_back(problem.by_ids ? 0 : length);
    std::iota(places.begin(), places.end(), division.length);
    division.length += length;
    ids.insert(ids.end(), length, std::ssize(division.places) - 1);
    if (!problem.by_ids) division.index.push_back(division.length);
  }
  if (!problem.by_ids) {
    division.length += 2;
    return division;
  }
  std::ranges::shuffle(ids, std::mt19937(5));
  for (std::int64_t place = 0; place < std::ssize(ids); ++place) {
    division.index.push_back(ids[place]);
    division.places[ids[place]].push_back(place);
  }
  return division;
}

/// Runs the plain op on each segment, and for an empty one on an element that it skips.
std::vector<Tensor> plain_results(const SegmentProblem& problem, const Division& division,
                                  const TensorView& x, ReduceOptions options) {
  const int axis = problem.axis;
  const Slabs elements(x, axis);
  const auto slabs_of = [&](const std::optional<TensorView>& view) {
    return view ? std::optional(Slabs(*view, axis)) : std::nullopt;
  };
  const std::optional<Slabs> mask = slabs_of(options.where);
  const std::optional<Slabs> factor = slabs_of(options.other);
  const Tensor nowhere = from_bits({DType::Bool, {}}, {0});
  options.keepdims = true;

  std::vector<Tensor> expected;
  for (std::int64_t segment = 0; segment < std::ssize(division.places); ++segment) {
    const bool is_empty = division.places[segment].empty();
    const Places places = is_empty ? Places{0} : division.places[segment];
    const Tensor where = mask && !is_empty ? mask->take(places) : nowhere;
    const Tensor other = factor ? factor->take(places) : Tensor();
    options.where = mask || is_empty ? std::optional(where.view()) : std::nullopt;
    if (factor) options.other = other;
    const std::vector<Tensor> results = reduce(problem.op, elements.take(places), options);
    for (std::size_t i = 0; i < results.size(); ++i) {
      TensorSpec spec = results[i].view().spec();
      spec.shape[axis] = std::ssize(division.places);
      if (segment == 0) expected.push_back(Tensor::empty(spec));
      reference::write_bits(expected[i].view().slice(axis, segment, 1), read_bits(results[i]));
    }
  }
  return expected;
}

}  // namespace

std::vector<Reduction> one_pass_ops() {
  using enum Reduction;
  return {Sum,          Prod, Mean, Min,     Max,    AbsMax, ArgMin,       ArgMax,       Any, All,
          CountNonzero, Var,  Std,  VarMean, MinMax, Norm,   MinWithIndex, MaxWithIndex, Dot};
}

void expect_plain_bits(const SegmentProblem& problem, Device device) {
  const Division division = divide(problem);
  Dims shape = problem.shape;
  shape[problem.axis] = division.length;
  SCOPED_TRACE(fmt::format("{} of {} {}{} along {} on {}, by {}{}{}", to_string(problem.op),
                           to_string(problem.type), to_string(shape), to_string(problem.storage),
                           problem.axis, to_string(device), problem.by_ids ? "ids" : "offsets",
                           problem.has_where ? ", where" : "",
                           problem.skip_nan ? ", skip_nan" : ""));
  const Values values = problem.values.value_or(telling_values(problem.op));
  const Tensor x = store(random_tensor({problem.type, shape}, 1, values), problem.storage);
  ReduceOptions options{.axes = problem.axis, .skip_nan = problem.skip_nan, .tune = TuneMode::Off};
  Tensor where;
  Tensor other;
  if (problem.has_where)
    options.where = where = random_tensor({DType::Bool, shape}, 2, Values::Ties);
  if (problem.op == Reduction::Dot) {
    options.other = other = random_tensor({problem.type, shape}, 3, values);
    options.skip_nan = false;
  }
  const std::vector<Tensor> expected = plain_results(problem, division, x, options);

  std::vector<Tensor> placed;
  const auto on_device = [&](const TensorView& view) -> TensorView {
    return placed.emplace_back(place(view, device));
  };
  for_each_tensor_option(
      options, [&](const OptionInfo& /*option*/, TensorView& view) { view = on_device(view); });
  for (const Tensor& result : expected) {
    options.out.push_back(on_device(store(poisoned(result.view().spec()), problem.out_storage)));
  }
  options.threads = problem.threads;
  const TensorView index =
      on_device(store(vector_of(problem.index_type, division.index), problem.index_storage));
  const Segments segments = problem.by_ids ? Segments::from_ids(index, std::ssize(problem.lengths))
                                           : Segments::from_offsets(index);
  EXPECT_TRUE(same_bits(expected, segment_reduce(problem.op, on_device(x), segments, options)));
}

}  // namespace treefold::test
