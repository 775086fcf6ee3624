// The parts of a reduction, for a scheduler that holds a tensor in blocks of any shape.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "treefold/options.hpp"
#include "treefold/tensor.hpp"

namespace treefold {

/// Folds many subtrees of the tree at once, joins siblings, and turns a row's root into results.
/// `Partial` does that for one contiguous slab; here the caller keeps track of which subtree is
/// which, and so can cut the tensor in any way.
///
/// A *state* is a list of tensors with one element for each subtree. It is meant for the same build
/// of the library, and is not a format to store. An op takes one or more *rounds* over the
/// elements, and each needs the roots' states of the rounds before it.
///
/// `inputs` are the input, the options' tensors in the order of `Plan::run`, and then those states
/// of earlier rounds. They are broadcast together. Results are on the device of the first.
class SubtreeReducer {
 public:
  /// Whether the op is made of folds, as `TopK`, `Matmul` and the scans are not.
  static bool takes(Reduction op);

  /// Only the types of `x` and of the options' tensors are read, and the axes are ignored. `length`
  /// is the number of elements in a whole row, at least 1. Round 1 can do without it.
  SubtreeReducer(Reduction op, const TensorView& x, const ReduceOptions& options,
                 std::optional<std::int64_t> length);

  int rounds() const;

  /// The states of subtrees whose elements lie along the last axis, which is left with a length of
  /// 1. `first` holds the position in its row at which each starts, in int64. Rounds count from 1.
  std::vector<Tensor> fold(int round, std::span<const TensorView> inputs,
                           const TensorView& first) const;

  /// The states of parents, from those of their two children along the last axis.
  std::vector<Tensor> join(int round, std::span<const TensorView> children) const;

  /// The results, once every round has its root. Only an op whose result has the input's shape
  /// reads the elements again; for the others any tensor of their type will do.
  std::vector<Tensor> finish(std::span<const TensorView> inputs) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace treefold
