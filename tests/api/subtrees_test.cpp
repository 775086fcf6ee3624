// `SubtreeReducer` on its own. tests/python/test_dask.py tries every op on blocks of every shape.
#include "treefold/subtrees.hpp"

#include <gtest/gtest.h>

#include <array>
#include <functional>

#include "support/compare.hpp"

namespace treefold::test {
namespace {

constexpr std::array<float, 4> row_of_four{1, 7, 9, 2};
constexpr std::array<std::int64_t, 2> starts_of_halves{0, 2};

TEST(SubtreeReducer, FoldsJoinsAndFinishes) {
  const auto halves = TensorView::contiguous(row_of_four.data(), DType::Float32, {2, 2});
  const auto first = TensorView::contiguous(starts_of_halves.data(), DType::Int64, {2, 1});
  const SubtreeReducer reducer(Reduction::ArgMax, halves, {}, 4);
  ASSERT_EQ(reducer.rounds(), 1);

  const std::vector<Tensor> states = reducer.fold(1, std::array{halves}, first);
  std::vector<TensorView> children;
  for (const Tensor& field : states) children.push_back(field.view().reshape({2}));
  const std::vector<Tensor> root = reducer.join(1, children);

  std::vector<TensorView> inputs{TensorView::contiguous(row_of_four.data(), DType::Float32, {})};
  inputs.insert(inputs.end(), root.begin(), root.end());
  EXPECT_EQ(*reducer.finish(inputs)[0].data<std::int64_t>(), 2);
}

TEST(SubtreeReducer, RefusesWhatItCannotDo) {
  const auto x = TensorView::contiguous(row_of_four.data(), DType::Float32, {4});
  const auto zero = TensorView::contiguous(starts_of_halves.data(), DType::Int64, {});
  const SubtreeReducer mean(Reduction::Mean, x, {}, std::nullopt);
  const auto refuses = [](const char* words, const std::function<void()>& call) {
    EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, words, call));
  };
  refuses("made of folds", [&] { return SubtreeReducer(Reduction::TopK, x, {}, 4); });
  refuses("round 2", [&] { mean.fold(2, std::array{x}, zero); });
  refuses("tensors", [&] { mean.join(1, {}); });
  refuses("length", [&] { mean.finish(std::array{x}); });
  EXPECT_TRUE(fails_with(ErrorKind::InvalidType, "must be float32",
                         [&] { mean.fold(1, std::array{zero}, zero); }));
}

}  // namespace
}  // namespace treefold::test
