#include "treefold/reduce.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "ops/call.hpp"
#include "runtime/partial/partial_fold.hpp"
#include "treefold/windowed.hpp"
#include "windowed/box.hpp"
#include "windowed/selection.hpp"
#include "windowed/windows.hpp"

namespace treefold {
namespace {

using windowed::Box;

/// A row's states, at every level of the tree, take no more than this in practice.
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

  void reduce_rows(const Box& box) const {
    if (box.span() <= windows_.bytes) return reduce_at_once(box);
    if (call_.op != Reduction::TopK) return fold_pieces(box);
    windowed::Selection selection(box, options_);
    windowed::for_each_piece(box, windows_.bytes, [&](const Box& piece) {
      selection.add(piece.inputs[0]);
      report(piece, 1);
    });
    selection.write(box.outputs[0], box.outputs[1]);
  }

 private:
  void reduce_at_once(const Box& box) const {
    if (call_.op == Reduction::TopK) {
      ReduceOptions options = options_;
      options.out = box.outputs;
      reduce(call_.op, box.inputs[0], options);
    } else {
      std::vector<TensorView> operands = box.inputs;
      operands.insert(operands.end(), box.outputs.begin(), box.outputs.end());
      runtime::run_graph(call_.graph, box.shape, box.reduced, operands, execution_);
    }
    box.release();
    report(box, 1);
  }

  void fold_pieces(const Box& box) const {
    const int rounds = call_.graph.rounds();
    const runtime::PartialFold::Extent extent{.total = reduced_length(box.shape, box.reduced)};
    std::vector<Tensor> states;
    for (int round = 1; round <= rounds; ++round) {
      runtime::PartialFold fold(call_.graph, box.shape, box.reduced, execution_, extent, round,
                                states);
      windowed::for_each_piece(box, windows_.bytes, [&](const Box& piece) {
        fold.append(piece.shape, piece.inputs);
        report(piece, rounds);
      });
      if (round < rounds) {
        std::ranges::move(fold.states(), std::back_inserter(states));
      } else {
        const std::vector<Tensor> results = fold.finish(box.inputs);
        for (std::size_t i = 0; i < results.size(); ++i) copy(results[i], box.outputs[i]);
      }
    }
  }

  void report(const Box& box, int rounds) const {
    if (windows_.on_progress) windows_.on_progress(box.inputs[0].spec().bytes() / rounds);
  }

  const ops::Call& call_;
  const ReduceOptions& options_;
  const WindowOptions& windows_;
  runtime::ExecutionOptions execution_;
};

Box whole_box(const ops::Call& call) {
  Box box{call.shape, call.reduced, {}, {}};
  for (const TensorView& input : call.inputs) {
    Dims shape = Dims::filled(call.shape.size() - input.rank(), 1);
    for (const std::int64_t length : input.shape) shape.push_back(length);
    box.inputs.push_back(input.broadcast_to(shape));
  }
  return box;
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
  // A result as large as the input leaves nothing to gain.
  if (ops::keeps_shape(op) || element_count(call.shape) == 0 || call.results[0].bytes() == 0) {
    return reduce(op, x, options);
  }

  Box box = whole_box(call);
  std::vector<Tensor> results;
  for (const TensorSpec& spec : call.results) {
    const TensorView out = results.emplace_back(Tensor::empty(spec));
    const bool has_every_axis = out.rank() == call.shape.size();
    box.outputs.push_back(
        has_every_axis ? out : ops::with_reduced_axes(out, call.shape.size(), call.reduced));
  }
  const Reducer reducer(call, options, windows);
  windowed::for_each_group_of_rows(box, windows.bytes,
                                   windows.bytes / state_bytes_per_row / options.k,
                                   [&](const Box& rows) { reducer.reduce_rows(rows); });
  return results;
}

}  // namespace treefold
