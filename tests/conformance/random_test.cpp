// Seeded cases that mix everything the other tests vary one at a time.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "kinds.hpp"
#include "suite.hpp"

namespace treefold::test {
namespace {

constexpr std::array result_floats{DType::Float64, DType::Float32, DType::Float16, DType::BFloat16};

/// range_test.cpp has the values that overflow on the way.
constexpr std::array values_in_range{Values::Mixed,   Values::Moderate, Values::NearOne,
                                     Values::Ties,    Values::Sparse,   Values::Full,
                                     Values::Special, Values::Tiny};

class RandomCases {
 public:
  explicit RandomCases(std::uint64_t seed) : random_(seed) {}

  Case next() {
    Case test_case;
    test_case.op = all_reductions()[below(std::ssize(all_reductions()))];
    test_case.dtype = one_in(3) ? among(all_dtypes) : among(result_floats);
    test_case.shape = shape();
    const int rank = test_case.shape.size();
    test_case.storage = storage(rank, size_of(test_case.dtype), true);
    if (one_in(4)) test_case.out = storage(rank, 8, false);
    if (one_in(3)) test_case.values = among(values_in_range);
    add_axes(test_case);
    add_options(test_case);
    return test_case;
  }

 private:
  std::int64_t below(std::uint64_t bound) { return static_cast<std::int64_t>(random_() % bound); }
  bool one_in(int count) { return below(count) == 0; }

  Dims shuffled(Dims dims) {
    for (int i = 1; i < dims.size(); ++i) std::swap(dims[i], dims[static_cast<int>(below(i + 1))]);
    return dims;
  }

  template <typename T, std::size_t count>
  T among(const std::array<T, count>& choices) {
    return choices[below(count)];
  }

  /// Up to five axes that share about 15 bits of size.
  Dims shape() {
    Dims dims;
    std::int64_t bits_left = 6 + below(9);
    for (std::int64_t axes_left = 1 + below(5); axes_left > 0; --axes_left) {
      const std::int64_t bits = axes_left == 1 ? bits_left : below(bits_left + 1);
      bits_left -= bits;
      dims.push_back((1 << bits) + (one_in(3) ? 0 : below((1 << bits) + 1)));
    }
    return shuffled(dims);
  }

  Storage storage(int rank, int element_size, bool is_input) {
    Storage storage;
    if (one_in(2)) {
      storage.order = Dims::filled(rank, 0);
      std::iota(storage.order.begin(), storage.order.end(), 0);
      storage.order = shuffled(storage.order);
    }
    if (one_in(3)) {
      constexpr std::array steps{1, 1, 1, -1, 2, -2, 0};
      for (int axis = 0; axis < rank; ++axis)
        storage.steps.push_back(steps[below(is_input ? 7 : 6)]);
    }
    const int unit = one_in(4) ? 1 : element_size;
    if (one_in(4)) storage.padding = unit * static_cast<int>(below(5));
    if (one_in(3)) storage.offset = unit * static_cast<int>(below(16));
    storage.byte_swapped = is_input && one_in(12);
    return storage;
  }

  void add_axes(Case& test_case) {
    const int rank = test_case.shape.size();
    const auto chosen = static_cast<int>(below(rank));
    Dims axes;
    for (int axis = 0; axis < rank; ++axis) {
      const bool reduced = axis == chosen || (!takes_one_axis(test_case.op) && one_in(3));
      if (reduced) axes.push_back(one_in(4) ? axis - rank : axis);
    }
    test_case.options.axes = shuffled(axes);
    if (test_case.op == Reduction::TopK) test_case.options.k = 1 + below(test_case.shape[chosen]);
  }

  void add_options(Case& test_case) {
    const Reduction op = test_case.op;
    ReduceOptions& options = test_case.options;
    options.keepdims = reduces_all_axes_by_default(op) && one_in(2);
    options.skip_nan = takes_skip_nan(op) && one_in(5);
    if (takes_where(op) && one_in(4)) {
      test_case.where = test_case.shape;
      for (std::int64_t& length : *test_case.where) length = one_in(4) ? 1 : length;
      if (one_in(3)) test_case.where_values = Values::Sparse;
    }
    const bool gives_floats = op == Reduction::Sum || op == Reduction::Mean ||
                              op == Reduction::Var ||
                              (!reduces_all_axes_by_default(op) && takes(op, "dtype"));
    if (gives_floats && one_in(3)) options.dtype = among(result_floats);
    if (gives_floats && is_float(test_case.dtype) && one_in(6)) options.accumulate = DType::Float64;
    if (op == Reduction::TopK) options.largest = one_in(2);
    options.reverse = takes(op, "reverse") && one_in(2);
    test_case.weight = is_norm_layer(op) && is_float(test_case.dtype) && one_in(2);
    test_case.bias = test_case.weight && op == Reduction::LayerNorm && one_in(2);
  }

  std::mt19937_64 random_;
};

// With --gtest_shuffle, the seed is that of --gtest_random_seed.
TEST(Random, MixedCases) {
  const bool shuffles = GTEST_FLAG_GET(shuffle);
  RandomCases source(shuffles ? testing::UnitTest::GetInstance()->random_seed() : 0);
  std::vector<Case> cases(500);
  std::ranges::generate(cases, [&] { return source.next(); });
  check(cases, {.samples = 6});
}

}  // namespace
}  // namespace treefold::test
