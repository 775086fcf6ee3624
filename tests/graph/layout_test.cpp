#include <gtest/gtest.h>

#include "ops/call.hpp"
#include "support/tensors.hpp"

namespace treefold::test {
namespace {

using enum Reduction;
using graph::Layout;
using graph::LayoutClass;

TensorView floats(const Dims& shape, const Storage& storage = {}) {
  return lay_out({DType::Float32, shape}, storage);
}

graph::FoldTask task_of(Reduction op, const TensorView& x, const ReduceOptions& options = {}) {
  return *ops::make_task(ops::check_call(op, x, options), options).as<graph::FoldTask>();
}

Layout layout_of(Reduction op, const TensorView& x, const ReduceOptions& options = {}) {
  return task_of(op, x, options).layout;
}

TEST(Layout, IsClassifiedByItsDensestAxis) {
  const TensorView transposed = floats({4, 8}, {.order = {1, 0}});
  EXPECT_EQ(layout_of(Sum, floats({4, 8}), {.axes = 1}).kind, LayoutClass::Rows);
  EXPECT_EQ(layout_of(Sum, floats({4, 8}), {.axes = 0}).kind, LayoutClass::Columns);
  EXPECT_EQ(layout_of(Sum, transposed, {.axes = 0}).kind, LayoutClass::Rows);
  EXPECT_EQ(layout_of(Sum, transposed).kind, LayoutClass::Transposed);
  EXPECT_EQ(layout_of(Sum, floats({4, 1}), {.axes = 1}).kind, LayoutClass::Elementwise);
  EXPECT_EQ(layout_of(Sum, floats({0, 8}), {.axes = 1}).kind, LayoutClass::Empty);
  EXPECT_EQ(layout_of(Sum, floats({9, 8}, {.steps = {1, 0}}), {.axes = 0}).kind, LayoutClass::Rows);
}

TEST(Layout, MergesAxesThatContinueEachOther) {
  const Layout dense = layout_of(Sum, floats({2, 3, 1, 5, 7}), {.axes = {3, 4}});
  EXPECT_EQ(dense.kept, Dims{6});
  EXPECT_EQ(dense.reduced, Dims{35});
  EXPECT_EQ(dense.operands[0].kept_strides, Dims{140});
  EXPECT_EQ(dense.operands[1].reduced_strides, Dims{0});

  EXPECT_EQ(layout_of(Sum, floats({5, 7}, {.padding = 4})).reduced, (Dims{5, 7}));
  EXPECT_EQ(layout_of(Sum, floats({5, 7}, {.steps = {-1, -1}})).reduced, Dims{35});
  const TensorView row_mask = lay_out({DType::Bool, {7}}, {});
  EXPECT_EQ(layout_of(Sum, floats({5, 7}), {.where = row_mask}).reduced, (Dims{5, 7}));
}

TEST(Layout, ReordersReducedAxesOnlyIfNoBitCanChange) {
  const Storage backwards{.order = {1, 0}, .steps = {-1, 1}};
  for (const Reduction op : {Sum, Prod, Var, ArgMax, LogSumExp}) {
    EXPECT_EQ(layout_of(op, floats({5, 7}, backwards)).operands[0].reduced_strides, (Dims{-4, 20}))
        << to_string(op);
  }
  for (const Reduction op : {Max, Any, CountNonzero}) {
    const graph::Operand input = layout_of(op, floats({5, 7}, backwards)).operands[0];
    EXPECT_EQ(input.reduced_strides, Dims{4}) << to_string(op);
    EXPECT_EQ(input.offset, -16);
  }
  EXPECT_EQ(layout_of(Sum, lay_out({DType::Int32, {5, 7}}, backwards)).reduced, Dims{35});
}

TEST(Layout, WalksKeptAxesForwardsAndResultsToMatch) {
  const Layout layout = layout_of(Sum, floats({4, 3}, {.steps = {-1, 1}}), {.axes = 1});
  EXPECT_EQ(layout.operands[0].kept_strides, Dims{12});
  EXPECT_EQ(layout.operands[0].offset, -36);
  EXPECT_EQ(layout.operands[0].alignment, 4);
  EXPECT_EQ(layout.operands[1].kept_strides, Dims{-4});
  EXPECT_EQ(layout.operands[1].offset, 12);
}

TEST(Layout, AppliesAWindow) {
  const auto windowed = [](const TensorView& x) {
    const ops::Call call = ops::check_call(Sum, x, {});
    return graph::make_fold_task(call.graph, x.shape, call.reduced, std::array{x, floats({})},
                                 graph::Window{3, 10})
        .layout;
  };
  const Layout dense = windowed(floats({5, 7}));
  EXPECT_EQ(dense.reduced, Dims{10});
  EXPECT_EQ(dense.first, 0);
  EXPECT_EQ(dense.operands[0].offset, 12);
  const Layout padded = windowed(floats({5, 7}, {.padding = 4}));
  EXPECT_EQ(padded.length, 10);
  EXPECT_EQ(padded.first, 3);
  EXPECT_THROW(windowed(floats({12})), std::logic_error);
}

TEST(Layout, CountsEachByteOnce) {
  EXPECT_EQ(bytes_moved(task_of(Sum, floats({4, 8}), {.axes = 1})), 4 * (32 + 4));
  EXPECT_EQ(bytes_moved(task_of(RmsNorm, floats({4, 8}), {.weight = floats({8})})),
            4 * (32 + 8 + 32));
}

}  // namespace
}  // namespace treefold::test
