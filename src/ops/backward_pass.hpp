// A backward pass is a list of tasks, which an op's `GradientRule` writes down. It is planned once
// for all calls with the same types and layouts, so it sees no real address: each of its views
// points into an imaginary buffer, and can be sliced and passed to other ops like any view.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ops/call.hpp"
#include "ops/gradient_rule.hpp"
#include "treefold/gradient.hpp"

namespace treefold::ops {

class BackwardPass {
 public:
  struct Step {
    graph::Task task;
    std::vector<TensorView> operands;
  };

  /// Buffers are those of `for_each_backward_input`, then the gradients, then the temporaries.
  struct Place {
    int buffer;
    std::int64_t offset;
  };

  using Map = std::function<Terms(const Terms& inputs)>;

  /// Checks the arguments, and finds the shapes of the gradients. It has no steps yet.
  BackwardPass(Reduction op, const TensorView& x, const ReduceOptions& options,
               const Backward& backward);

  /// Adds the steps of the op's rule.
  void differentiate();

  // ---- What rules read ----

  /// The forward call, whose first input is `x`.
  const Call& call() const { return call_; }
  const TensorView& x() const { return x_; }
  const ReduceOptions& options() const { return options_; }

  /// The gradient of a result. Of an op with one float result, that one's is always there.
  std::optional<TensorView> incoming(int result = 0) const;

  /// The forward call's results. Only for a rule that `reads_results`.
  std::span<const TensorView> saved() const { return backward_.results; }

  /// Where the gradient of a tensor goes, if it is wanted. The view is dense.
  std::optional<TensorView> wanted(std::string_view name) const;

  // ---- What rules do ----

  /// Dense and uninitialised.
  TensorView temporary(const TensorSpec& spec);

  void add(graph::Task task, std::vector<TensorView> operands);
  void add(const graph::Graph& graph, const Dims& shape, AxisSet reduced,
           std::vector<TensorView> operands);

  /// Runs an op. Its results are `options.out`, or else temporaries.
  std::vector<TensorView> run(Reduction op, const TensorView& x, ReduceOptions options);

  /// Stores element-wise functions of `inputs` in `outputs`, converted to their types.
  void map(const std::vector<TensorView>& inputs, const std::vector<TensorView>& outputs,
           const Map& formula);

  void assign(const TensorView& from, const TensorView& to);
  void fill_zeros(const TensorView& to);

  /// The view itself if it has this type, and else a converted copy.
  TensorView converted(const TensorView& view, DType type);

  /// Sums `from` along the axes on which `to` broadcasts to it. `to` must be dense.
  void sum_into(const TensorView& from, const TensorView& to);

  // ---- The plan ----

  std::span<const Step> steps() const { return steps_; }
  const std::vector<TensorSpec>& gradients() const { return gradients_; }
  std::int64_t temporary_bytes() const { return temporary_bytes_; }
  static Place place_of(const TensorView& view);

 private:
  TensorView in_next_buffer(TensorView view);
  void check_backward(const GradientInfo& info);
  void check_wanted();

  TensorView x_;
  ReduceOptions options_;
  Backward backward_;
  Call call_;
  std::vector<TensorSpec> gradients_;
  std::map<std::string_view, TensorView> wanted_;
  std::vector<Step> steps_;
  int buffers_ = 0;
  std::int64_t temporary_bytes_ = 0;
};

/// Calls `visit(view)` for each tensor that a backward pass is given, `x` first.
template <typename View, typename Options, typename Given, typename Visit>
void for_each_backward_input(View& x, Options& options, Given& backward, Visit visit) {
  visit(x);
  for_each_tensor_option(options, [&](const OptionInfo& /*option*/, auto& view) { visit(view); });
  for (auto& view : backward.incoming) {
    if (view) visit(*view);
  }
  for (auto& view : backward.results) visit(view);
}

/// The rule's formula as a graph. Its inputs are those of the forward call, then the incoming
/// gradients and the saved results.
struct GradientGraph {
  graph::Graph graph;              ///< It has no outputs yet.
  std::vector<TensorView> inputs;  ///< Those of row scope have the results' shape.
  std::map<std::string_view, graph::Value> gradients;  ///< The wanted ones, in the accumulator.
};

GradientGraph gradient_graph(const BackwardPass& pass);

/// The steps of a rule that has a formula.
void add_formula_steps(BackwardPass& pass);

/// `shape` with leading axes of length 1, up to `rank`.
Dims padded_to(const Dims& shape, int rank);

}  // namespace treefold::ops
