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

#include "graph/index_task.hpp"
#include "ops/call.hpp"
#include "ops/gradient_rule.hpp"
#include "treefold/gradient.hpp"

namespace treefold::ops {

class BackwardPass {
 public:
  struct Step {
    graph::Task task;
    std::vector<TensorView> operands;
    bool is_tunable = true;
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

  /// Adds the steps of the op's rule. `can_run` says whether the device has a schedule for a task.
  void differentiate(std::function<bool(const graph::Task&)> can_run);

  // ---- What rules read ----

  /// The forward call, whose first input is `x`.
  const Call& call() const { return call_; }
  const TensorView& x() const { return x_; }
  const ReduceOptions& options() const { return options_; }

  /// It has the forward call's results if, and only if, the rule reads them.
  const Backward& backward() const { return backward_; }

  /// The gradient of a result. Of an op with one float result, that one's is always there.
  std::optional<TensorView> incoming(int result = 0) const;

  /// Where the gradient of a tensor goes, if it is wanted. The view is dense.
  std::optional<TensorView> wanted(std::string_view name) const;

  // ---- What rules do ----

  /// Dense and uninitialised.
  TensorView temporary(const TensorSpec& spec);

  void add(const graph::Graph& graph, const Dims& shape, AxisSet reduced,
           std::vector<TensorView> operands);

  /// For a task that only saves time. Returns whether the device can run it, and so it was added.
  bool add_if_possible(graph::Task task, std::vector<TensorView> operands);

  /// Runs an op. Its results are `options.out`, or else temporaries.
  std::vector<TensorView> run(Reduction op, const TensorView& x, ReduceOptions options);

  /// Runs a call like those of `check_segment_call`. An empty segment gives zeros.
  std::vector<TensorView> run_segments(const Call& call, Segments::Form form);

  /// The views must be whole temporaries or gradients.
  void copy_by_index(graph::Indexing indexing, const TensorView& from, const TensorView& index,
                     const TensorView& to, int axis);

  /// The int64 numbers from 0 to before `count`.
  TensorView positions(std::int64_t count);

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
  void check_saved_results(const GradientInfo& info) const;
  void check_wanted();

  TensorView x_;
  ReduceOptions options_;
  Backward backward_;
  Call call_;
  std::vector<TensorSpec> gradients_;
  std::map<std::string_view, TensorView> wanted_;
  std::function<bool(const graph::Task&)> can_run_;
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
  if (backward.segments) visit(backward.segments->index);
}

/// Throws unless the incoming gradients fit these results.
void check_incoming(const Backward& backward, std::span<const TensorSpec> results);

/// `shape` with leading axes of length 1, up to `rank`.
Dims padded_to(const Dims& shape, int rank);

}  // namespace treefold::ops
