#include "windowed/banded_fold.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "windowed/bands.hpp"

namespace treefold::windowed {
namespace {

/// A row's part of a window takes a task for each of its subtrees, so it should be this long.
constexpr std::int64_t folded_part_length = 8192;
/// Even a small window has so many rows.
constexpr std::int64_t least_band_rows = 4;

/// A `PartialFold` as the stack of a band's row.
class FoldStack {
 public:
  /// What all stacks of one tree have in common.
  struct Tree {
    const runtime::FoldRound& round;
    const runtime::ExecutionOptions& execution;
    std::span<const Tensor> earlier;
    std::int64_t length;
  };

  FoldStack(const Tree& tree, std::int64_t start)
      : tree_(&tree), fold_(tree.round, tree.execution, {start, 0, tree.length}, tree.earlier) {}

  std::int64_t end() const { return fold_.range().end(); }
  FoldStack another(std::int64_t start, std::int64_t /*length*/) const { return {*tree_, start}; }

  void append(const FoldStack& next) {
    fold_.append_blocks(next.fold_.blocks(), Device{}, next.fold_.range().length);
  }

  /// Folds `length` positions of dense `inputs` from number `first`, along `axis`, which is their
  /// only long one. Rows start anywhere in the tree, so subtrees go one by one: those of one length
  /// share a plan.
  void add(std::span<const TensorView> inputs, int axis, std::int64_t first, std::int64_t length) {
    const std::int64_t shift = first - end();
    std::vector<TensorView> parts(inputs.begin(), inputs.end());
    Dims shape = Dims::filled(inputs[0].rank(), 1);
    tree_->round.for_each_subtree({end(), length, tree_->length}, [&](graph::Window subtree) {
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i].shape[axis] == 1) continue;
        parts[i] = inputs[i].slice(axis, subtree.first + shift, subtree.length);
      }
      shape[axis] = subtree.length;
      fold_.append(shape, parts);
    });
  }

  runtime::PartialFold take() && { return std::move(fold_); }

 private:
  const Tree* tree_;
  runtime::PartialFold fold_;
};

/// Each input that has more than one element is copied, so all those share the window.
BandLimits band_limits(const Region& region, std::int64_t window_bytes) {
  std::int64_t position_bytes = 0;
  for (const TensorView& input : region.inputs) {
    if (input.size() > 1) position_bytes += size_of(input.dtype);
  }
  const std::int64_t positions = window_bytes / std::max<std::int64_t>(position_bytes, 1);
  const std::int64_t rows = std::max(least_band_rows, positions / folded_part_length);
  // With shorter rows, a plain window has nearly as many as a band.
  const std::int64_t least_row_length = 2 * std::max<std::int64_t>(positions / rows, 1);
  return {positions * size_of(region.main_input().dtype), rows, least_row_length};
}

/// Copies a box of an input to a dense tensor whose elements all lie along `axis`.
Tensor flat_copy(TensorView input, const Box<FoldStack>& box, int axis, std::int64_t window_bytes) {
  for (int i = 0; i < input.rank(); ++i) input = input.slice(i, box.corner[i], box.view.shape[i]);
  Dims shape = Dims::filled(input.rank(), 1);
  shape[axis] = input.size();
  const Tensor flat = Tensor::empty({input.dtype, shape});
  gather(input, flat.view().reshape(input.shape), window_bytes);
  return flat;
}

}  // namespace

bool suits_bands(const Region& region, std::int64_t window_bytes) {
  return reduced_length(region.shape, region.reduced) == element_count(region.shape) &&
         is_worth_more_rows(Box<FoldStack>{.view = region.main_input()},
                            band_limits(region, window_bytes));
}

runtime::PartialFold fold_in_bands(const Region& region, std::int64_t window_bytes,
                                   const runtime::FoldRound& round,
                                   const runtime::ExecutionOptions& execution,
                                   std::span<const Tensor> earlier,
                                   const std::function<void(std::int64_t)>& on_window) {
  const TensorView main = region.main_input();
  const int axis = widest_axis(main);  // Any reduced axis would do.
  const auto add_window = [&](const Box<FoldStack>& window) {
    std::vector<Tensor> copies;
    std::vector<TensorView> inputs = region.inputs;
    for (TensorView& input : inputs) {
      if (input.size() == 1) continue;
      input = copies.emplace_back(
          flat_copy(input.broadcast_to(region.shape), window, axis, window_bytes));
    }
    const std::int64_t length = window.row_length();
    for (std::int64_t row = 0, rows = window.rows(); row < rows; ++row) {
      window.stack(row).add(inputs, axis, row * length, length);
    }
    on_window(window.view.size());
  };
  const FoldStack::Tree tree{round, execution, earlier, main.size()};
  FoldStack stack(tree, 0);
  for_each_window_in_bands(Box<FoldStack>::whole(main, stack), band_limits(region, window_bytes),
                           add_window);
  return std::move(stack).take();
}

}  // namespace treefold::windowed
