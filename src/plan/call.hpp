// Checks a call of the public API and turns it into a task.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "plan/task.hpp"
#include "treefold/options.hpp"

namespace treefold::plan {

struct Call {
  Reduction op = Reduction::Sum;
  Dims shape;  ///< The domain: the input's shape, broadcast against `other`.
  AxisSet reduced;
  /// In the order of `Plan::run`, each broadcastable to the domain as `make_task` requires.
  std::vector<TensorView> inputs;
  std::vector<TensorSpec> results;
  Graph graph;  ///< Empty for top-k.
};

/// Throws, with the op's name before the cause, if the call is wrong in any way.
Call check_call(Reduction op, const TensorView& x, const ReduceOptions& options);

/// The task that writes to `options.out`, or else to dense and aligned results.
std::variant<Task, TopKTask> make_task(const Call& call, const ReduceOptions& options);

/// Gives a view of one value per row the rank of the domain, with a length of 1 along `reduced`.
TensorView with_reduced_axes(const TensorView& rows, int rank, AxisSet reduced);

}  // namespace treefold::plan
