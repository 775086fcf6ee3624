// Keys and scratch layouts, which need no device.
#include <gtest/gtest.h>

#include <numeric>

#include "core/memory.hpp"
#include "ops/call.hpp"
#include "tune/key.hpp"
#include "tune/scratch_layout.hpp"

namespace treefold::test {
namespace {

TensorView dense(const Dims& shape, DType type = DType::Float32) {
  return TensorView::contiguous(nullptr, type, shape);
}

graph::FoldTask task_of(Reduction op, const TensorView& x, const ReduceOptions& options) {
  return *ops::make_task(ops::check_call(op, x, options), options).as<graph::FoldTask>();
}

TuneKey key_of(const TensorView& x, const ReduceOptions& options = {.axes = 1}) {
  return tune::make_key(task_of(Reduction::Sum, x, options).info(), "sum", 0);
}

TEST(TuneKey, TellsApartWhatRunsDifferently) {
  const TuneKey key = key_of(dense({60, 1000}));
  EXPECT_EQ(key, key_of(dense({64, 1024})));
  for (const TuneKey& other :
       {key_of(dense({65, 1000})), key_of(dense({60, 1001})), key_of(dense({60, 1028})),
        key_of(dense({60, 1000}, DType::Int32)), key_of(dense({1000, 60}).permute({1, 0})),
        key_of(dense({60, 1004}).slice(1, 1, 1000)), key_of(dense({60, 2000}).slice(1, 0, 1000, 2)),
        key_of(dense({60, 1000}), {.axes = 1, .skip_nan = true})}) {
    EXPECT_NE(to_string(key), to_string(other));
  }
}

TEST(ScratchLayout, LeavesASmallDenseTaskAsItIs) {
  const graph::FoldTask task = task_of(Reduction::Var, dense({5, 7, 9, 3}), {.axes = {0, 2}});
  EXPECT_EQ(tune::make_scratch_layout(task, 1 << 20).info.layout, to_string(task.layout));
}

TEST(ScratchLayout, IsBoundedAndKeepsTheClassAndAlignment) {
  constexpr std::int64_t limit = 1 << 20;
  const TensorView big = dense({40001, 50257}, DType::BFloat16);
  for (const TensorView& x :
       {big, big.permute({1, 0}), big.slice(1, 50256, 50257, -1), big.slice(1, 3, 700, 64),
        dense({1LL << 33, 4}), TensorView::strided(nullptr, DType::Float32, {2, 2}, {1LL << 32, 1}),
        dense({1, 100}).broadcast_to({1LL << 32, 100})}) {
    for (const auto& [op, axes] : {std::pair<Reduction, Axes>{Reduction::Sum, 0},
                                   {Reduction::Sum, {}},
                                   {Reduction::Softmax, 1}}) {
      const graph::FoldTask task = task_of(op, x, {.axes = axes});
      SCOPED_TRACE(to_string(task.layout));
      const tune::ScratchLayout scratch = tune::make_scratch_layout(task, limit);
      EXPECT_LE(std::reduce(scratch.bytes.begin(), scratch.bytes.end()), limit);
      EXPECT_LE(element_count(scratch.info.shape), limit);
      EXPECT_EQ(scratch.info.layout_class, task.info().layout_class);
      EXPECT_EQ(tune::make_key(scratch.info, "", 0).alignment,
                tune::make_key(task.info(), "", 0).alignment);
      for (std::size_t i = 0; i < scratch.views.size(); ++i) {
        const auto offset = reinterpret_cast<std::intptr_t>(scratch.views[i].data);
        EXPECT_GE(offset + byte_range(scratch.views[i]).begin, 0);
        EXPECT_LE(offset + byte_range(scratch.views[i]).end, scratch.bytes[i]);
      }
      EXPECT_FALSE(may_overlap_itself(scratch.views.back()));
    }
  }
}

}  // namespace
}  // namespace treefold::test
