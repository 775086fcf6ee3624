// Seeded cases that mix everything the other tests vary one at a time.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "kinds.hpp"
#include "suite.hpp"

namespace treefold::test {
namespace {

class RandomCases {
 public:
  explicit RandomCases(std::uint64_t seed) : random_(seed) {}

  Case next() {
    Case recipe;
    recipe.op = all_reductions()[below(std::ssize(all_reductions()))];
    recipe.dtype = all_dtypes[below(one_in(3) ? all_dtypes.size() : 4)];
    recipe.shape = shape();
    const int rank = recipe.shape.size();
    recipe.storage = storage(rank, size_of(recipe.dtype), true);
    if (one_in(4)) recipe.out = storage(rank, 8, false);
    if (one_in(3)) recipe.values = static_cast<Values>(below(static_cast<int>(Values::Tiny) + 1));
    add_axes(recipe);
    add_options(recipe);
    return recipe;
  }

 private:
  std::int64_t below(std::uint64_t bound) { return static_cast<std::int64_t>(random_() % bound); }
  bool one_in(int count) { return below(count) == 0; }

  Dims shuffled(Dims dims) {
    for (int i = 1; i < dims.size(); ++i) std::swap(dims[i], dims[static_cast<int>(below(i + 1))]);
    return dims;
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

  void add_axes(Case& recipe) {
    const int rank = recipe.shape.size();
    const auto chosen = static_cast<int>(below(rank));
    Dims axes;
    for (int axis = 0; axis < rank; ++axis) {
      const bool reduced = axis == chosen || (recipe.op != Reduction::TopK && one_in(3));
      if (reduced) axes.push_back(one_in(4) ? axis - rank : axis);
    }
    recipe.options.axes = shuffled(axes);
    if (recipe.op == Reduction::TopK) recipe.options.k = 1 + below(recipe.shape[chosen]);
  }

  void add_options(Case& recipe) {
    const Reduction op = recipe.op;
    ReduceOptions& options = recipe.options;
    options.keepdims = op < Reduction::TopK && one_in(2);
    options.skip_nan = takes_skip_nan(op) && one_in(5);
    if (takes_where(op) && one_in(4)) {
      recipe.where = recipe.shape;
      for (std::int64_t& length : *recipe.where) length = one_in(4) ? 1 : length;
      if (one_in(3)) recipe.where_values = Values::Sparse;
    }
    const bool gives_floats = op == Reduction::Sum || op == Reduction::Mean ||
                              op == Reduction::Var || op >= Reduction::Dot;
    if (gives_floats && one_in(3)) options.dtype = all_dtypes[below(4)];
    if (gives_floats && is_float(recipe.dtype) && one_in(6)) options.accumulate = DType::Float64;
    if (op == Reduction::TopK) options.largest = one_in(2);
    recipe.weight = is_norm_layer(op) && is_float(recipe.dtype) && one_in(2);
    recipe.bias = recipe.weight && op == Reduction::LayerNorm && one_in(2);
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
