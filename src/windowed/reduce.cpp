#include "treefold/reduce.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "ops/call.hpp"
#include "runtime/partial/header.hpp"
#include "runtime/partial/partial_fold.hpp"
#include "treefold/partial.hpp"
#include "treefold/windowed.hpp"
#include "windowed/banded_fold.hpp"
#include "windowed/region.hpp"
#include "windowed/running_topk.hpp"
#include "windowed/windows.hpp"

namespace treefold {
namespace {

using windowed::Region;

/// About the most that the partial state of one row takes. It bounds the rows of a group.
constexpr std::int64_t state_bytes_per_row = 512;
/// The same for an exact sum, which holds five states while it merges two.
constexpr std::int64_t exact_state_bytes_per_row = 2048;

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
    if (options_.exact) return sum_exactly(region);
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

  /// The call's options for a part of it, whose results keep their axes.
  ReduceOptions options_for(const Region& part) const {
    ReduceOptions options = options_;
    options.axes = runtime::axes_of(part.reduced);
    options.keepdims = true;
    auto input = part.inputs.begin();
    for_each_tensor_option(
        options, [&](const OptionInfo& /*option*/, TensorView& view) { view = *++input; });
    return options;
  }

  void sum_exactly(const Region& given) const {
    if (given.span() <= windows_.bytes || given.reduced.none()) {
      ReduceOptions options = options_for(given);
      options.out = given.outputs;
      reduce(call_.op, given.inputs[0], options);
      given.release();
      return report(given, 1);
    }
    // Terms may come in any order, so windows follow the file.
    const Region region = given.in_memory_order();
    std::optional<Partial> total;
    windowed::for_each_window(region, windows_.bytes, [&](const Region& window) {
      const Partial state = partial(call_.op, window.inputs[0], options_for(window));
      total = total ? merge({*total, state}) : state;
      report(window, 1);
    });
    copy(total->finalize()[0], region.outputs[0]);
  }

  /// A fold that needs the result of another takes one more round through the windows.
  void fold_windows(const Region& region) const {
    const runtime::PieceRange start{.total = reduced_length(region.shape, region.reduced)};
    bool is_first_reading = true;
    const auto fold_all = [&](const runtime::FoldRound& round, std::span<const Tensor> earlier) {
      const bool reports = is_first_reading;
      if (round.is_last()) is_first_reading = false;
      const int rounds = round.graph().rounds();
      if (windowed::suits_bands(region, windows_.bytes)) {
        const auto on_window = [&](std::int64_t elements) {
          if (reports && windows_.on_progress) {
            windows_.on_progress(elements * size_of(region.inputs[0].dtype) / rounds);
          }
        };
        return windowed::fold_in_bands(region, windows_.bytes, round, execution_, earlier,
                                       on_window);
      }
      runtime::PartialFold fold(round, execution_, start, earlier);
      windowed::for_each_window(region, windows_.bytes, [&](const Region& window) {
        fold.append(window.shape, window.inputs);
        if (reports) report(window, rounds);
      });
      return fold;
    };
    const std::vector<Tensor> results =
        runtime::PiecewiseGraph(call_.graph, region.shape, region.reduced)
            .run(region.inputs, {}, fold_all);
    for (std::size_t i = 0; i < results.size(); ++i) copy(results[i], region.outputs[i]);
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
  const std::int64_t row_bytes = options.exact ? exact_state_bytes_per_row : state_bytes_per_row;
  windowed::for_each_group_of_rows(region, windows.bytes, windows.bytes / row_bytes / options.k,
                                   [&](const Region& rows) { reducer.reduce_rows(rows); });
  return results;
}

}  // namespace treefold
