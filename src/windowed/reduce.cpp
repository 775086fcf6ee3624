#include "treefold/reduce.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "ops/call.hpp"
#include "runtime/partial/partial_fold.hpp"
#include "treefold/windowed.hpp"
#include "windowed/region.hpp"
#include "windowed/running_topk.hpp"
#include "windowed/windows.hpp"

namespace treefold {
namespace {

using windowed::Region;

/// About the most that the partial state of one row takes. It bounds the rows of a group.
constexpr std::int64_t state_bytes_per_row = 512;

/// A dense copy on `device` whose axes lie in the same order in memory.
Tensor upload(const TensorView& x, Device device, std::int64_t window_bytes) {
  const Dims order = windowed::axes_in_memory_order(x);
  Dims back = order;
  for (int i = 0; i < x.rank(); ++i) back[static_cast<int>(order[i])] = i;

  const TensorView from = x.permute(order);
  const Tensor dense = Tensor::empty(from.spec(), device);
  windowed::gather(from, dense, window_bytes);
  return {dense.owner(), dense.view().permute(back)};
}

std::vector<Tensor> reduce_elsewhere(Reduction op, const TensorView& x, ReduceOptions options,
                                     Device device, std::int64_t window_bytes) {
  std::vector<Tensor> inputs{upload(x, device, window_bytes)};
  for_each_tensor_option(options, [&](const OptionInfo& /*option*/, TensorView& view) {
    view = inputs.emplace_back(upload(view, device, window_bytes));
  });
  synchronize(device);
  std::vector<Tensor> results = reduce(op, inputs[0], options);
  for (Tensor& result : results) result = copy_to(result, Device{}, options.stream);
  return results;
}

class Reducer {
 public:
  Reducer(const ops::Call& call, const ReduceOptions& options, const WindowOptions& windows)
      : call_(call),
        options_(options),
        windows_(windows),
        execution_{Device{}, options.stream, options.strategy, options.threads, options.tune} {}

  /// Windows save little where the result is as large as the input. And of the ops with a kernel of
  /// their own, only top-k can be joined from parts.
  static bool takes(Reduction op) {
    return ops::is_decomposed(op) ? !ops::keeps_shape(op) : op == Reduction::TopK;
  }

  void reduce_rows(const Region& region) const {
    if (call_.op == Reduction::TopK) return select_rows(region);
    if (region.span() > windows_.bytes) return fold_windows(region);
    std::vector<TensorView> operands = region.inputs;
    operands.insert(operands.end(), region.outputs.begin(), region.outputs.end());
    runtime::run_graph(call_.graph, region.shape, region.reduced, operands, execution_);
    region.release();
    report(region, 1);
  }

 private:
  void select_rows(const Region& region) const {
    if (region.span() <= windows_.bytes) {
      ReduceOptions options = options_;
      options.out = region.outputs;
      reduce(call_.op, region.inputs[0], options);
      region.release();
      return report(region, 1);
    }
    windowed::RunningTopK best(region, options_);
    windowed::for_each_window(region, windows_.bytes, [&](const Region& window) {
      best.add(window.inputs[0]);
      report(window, 1);
    });
    best.write(region.outputs[0], region.outputs[1]);
  }

  void fold_windows(const Region& region) const {
    bool is_first_reading = true;
    const auto fold = [&](const graph::Graph& graph) {
      return fold_windows(region, graph, std::exchange(is_first_reading, false));
    };
    const std::vector<Tensor> results = runtime::run_usual_graph_first(call_.graph, {}, fold);
    for (std::size_t i = 0; i < results.size(); ++i) copy(results[i], region.outputs[i]);
  }

  /// A fold that needs the result of another takes one more round through the windows.
  std::vector<Tensor> fold_windows(const Region& region, const graph::Graph& graph,
                                   bool reports) const {
    const runtime::PartialFold::Extent extent{.total =
                                                  reduced_length(region.shape, region.reduced)};
    std::vector<Tensor> states;
    for (int round = 1;; ++round) {
      runtime::PartialFold fold(graph, region.shape, region.reduced, execution_, extent, round,
                                states);
      windowed::for_each_window(region, windows_.bytes, [&](const Region& window) {
        fold.append(window.shape, window.inputs);
        if (reports) report(window, graph.rounds());
      });
      if (round == graph.rounds()) return fold.finish(region.inputs);
      std::ranges::move(fold.states(), std::back_inserter(states));
    }
  }

  void report(const Region& region, int rounds) const {
    if (windows_.on_progress) windows_.on_progress(region.inputs[0].spec().bytes() / rounds);
  }

  const ops::Call& call_;
  const ReduceOptions& options_;
  const WindowOptions& windows_;
  runtime::ExecutionOptions execution_;
};

Region whole_region(const ops::Call& call) {
  Region region{call.shape, call.reduced, {}, {}};
  for (const TensorView& input : call.inputs) {
    Dims shape = Dims::filled(call.shape.size() - input.rank(), 1);
    for (const std::int64_t length : input.shape) shape.push_back(length);
    region.inputs.push_back(input.broadcast_to(shape));
  }
  return region;
}

}  // namespace

std::vector<Tensor> reduce_in_windows(Reduction op, const TensorView& x,
                                      const ReduceOptions& options, const WindowOptions& windows) {
  if (!options.out.empty()) fail(ErrorKind::InvalidArgument, "reduce_in_windows takes no `out`");
  const ops::Call call = ops::check_call(op, x, options);
  for (const TensorView& input : call.inputs) windowed::check_input(input, windows);
  if (const Device device = options.device.value_or(Device{}); device != Device{}) {
    return reduce_elsewhere(op, x, options, device, windows.bytes);
  }
  if (!Reducer::takes(op) || element_count(call.shape) == 0 || call.results[0].bytes() == 0) {
    return reduce(op, x, options);
  }

  Region region = whole_region(call);
  std::vector<Tensor> results;
  for (const TensorSpec& spec : call.results) {
    const TensorView out = results.emplace_back(Tensor::empty(spec));
    const bool has_every_axis = out.rank() == call.shape.size();
    region.outputs.push_back(
        has_every_axis ? out : ops::with_reduced_axes(out, call.shape.size(), call.reduced));
  }
  const Reducer reducer(call, options, windows);
  windowed::for_each_group_of_rows(region, windows.bytes,
                                   windows.bytes / state_bytes_per_row / options.k,
                                   [&](const Region& rows) { reducer.reduce_rows(rows); });
  return results;
}

}  // namespace treefold
