// Runs ops, by lowering each to the call that it stands for, and finds the ops of a call.
#include <bit>
#include <limits>

#include "core/fail.hpp"
#include "numerics/types.hpp"
#include "ops/call.hpp"
#include "records/op_checks.hpp"
#include "runtime/prepared_task.hpp"
#include "runtime/transfer.hpp"
#include "treefold/reduce.hpp"

namespace treefold::ir {
namespace {

/// The mean of integers, truncated toward zero, and exact even where their sum overflows.
graph::Value integer_mean(graph::Graph& graph, graph::Value x, std::int64_t length) {
  using graph::Combiner;
  using graph::Op;
  using graph::Value;
  const DType input = graph[x].type;
  const DType wide = is_signed_integer(input) ? DType::Int64 : DType::UInt64;
  const Value sum = graph.fold(Combiner::Add, graph.cast(x, wide));
  const Value count = graph.cast(graph.length(), wide);
  if (size_of(input) < 8 && length <= std::numeric_limits<std::int32_t>::max()) {
    return graph.map(Op::Div, sum, count);
  }

  // The sum may have wrapped, so the mean is first estimated in float64, which is off by less than
  // 2^17. For up to 2^46 elements, sum - estimate * count then fits 64 bits, so wrapping arithmetic
  // gives it exactly. Divided by the count, it corrects the estimate.
  const Value real_sum = graph.fold(Combiner::Add, graph.cast(x, DType::Float64));
  const Value estimate =
      graph.cast(graph.map(Op::Div, real_sum, graph.cast(count, DType::Float64)), wide);
  const Value rest =
      graph.cast(graph.map(Op::Sub, sum, graph.map(Op::Mul, estimate, count)), DType::Int64);
  const Value quotient = graph.map(Op::Div, rest, graph.length());
  const Value remainder = graph.map(Op::Sub, rest, graph.map(Op::Mul, quotient, graph.length()));
  const Value mean = graph.map(Op::Add, estimate, graph.cast(quotient, wide));

  // The true mean is `mean` + `remainder` / count. If the two have opposite signs, truncating that
  // moves `mean` one step toward zero.
  const auto zero = [&](Value like) { return graph.constant(graph[like].type, 0); };
  const auto opposed = [&](Value positive, Value negative) {
    const Value above = graph.map(Op::Less, zero(positive), positive);
    const Value below = graph.map(Op::Less, negative, zero(negative));
    return graph.cast(graph.map(Op::Min, above, below), wide);
  };
  const Value lowered = graph.map(Op::Sub, mean, opposed(mean, remainder));
  return graph.map(Op::Add, lowered, opposed(remainder, mean));
}

/// Runs a graph of one input and one output of row scope, which keeps the input's rank.
Tensor run_unary(const graph::Graph& graph, const TensorView& x, AxisSet reduced,
                 const RunOptions& options) {
  const Device device = options.device.value_or(x.device);
  const Tensor input = runtime::bring_to(x, device, options.stream);
  const TensorSpec spec{graph.operand_type(1), reduced_shape(x.shape, reduced, true)};
  const Tensor out = Tensor::empty(spec, device, options.stream);
  runtime::run_graph(graph, x.shape, reduced, std::array{input.view(), out.view()},
                     {device, options.stream, options.strategy, options.threads, options.tune});
  return device == x.device ? out : copy_to(out, x.device, options.stream);
}

Tensor converted(const Tensor& tensor, DType type, Stream stream) {
  if (tensor.dtype() == type) return tensor;
  graph::Graph graph;
  graph.output(graph.cast(graph.input(tensor.dtype()), type));
  return run_unary(graph, tensor, {}, {.stream = stream});
}

ReduceOptions call_options(const Op& op, const RunOptions& run) {
  ReduceOptions options{.strategy = run.strategy,
                        .device = run.device,
                        .stream = run.stream,
                        .threads = run.threads,
                        .tune = run.tune};
  const bool is_topk = reduction_of(op.kind()) == Reduction::TopK;
  if (!is_topk) options.dtype = storage_type(op.outputs()[0].dtype);
  if (const auto* fields = std::get_if<ReduceDimOpIr>(&op.fields())) {
    options.axes = fields->axis;
    options.k = fields->accumulator_len;
  } else if (const auto* pair = std::get_if<ReduceDimWithIndicesOpIr>(&op.fields())) {
    options.axes = pair->dim;
    options.index_dtype = storage_type(pair->out_indices.dtype);
  }
  return options;
}

bool is_integer_mean(Reduction op, DType input, DType result) {
  return op == Reduction::Mean && !is_float(input) && !is_float(result);
}

std::vector<Tensor> run_call(const Op& op, const TensorView& x, const RunOptions& run) {
  const Reduction reduction = reduction_of(op.kind());
  const ReduceOptions options = call_options(op, run);
  const DType type = storage_type(op.outputs()[0].dtype);
  if (reduction == Reduction::TopK) {
    const std::vector<Tensor> both = reduce(reduction, x, options);
    return {converted(both[op.kind() == OpKind::TopK ? 0 : 1], type, run.stream)};
  }
  if (!is_integer_mean(reduction, x.dtype, type)) return reduce(reduction, x, options);

  const AxisSet reduced = ops::check_call(reduction, x, options).reduced;
  const std::int64_t length = x.size() == 0 ? 0 : reduced_length(x.shape, reduced);
  graph::Graph graph;
  graph.output(graph.cast(integer_mean(graph, graph.input(x.dtype), length), type));
  return {run_unary(graph, x, reduced, run)};
}

/// Whether records can express the call. They have fewer options and types than calls do.
bool has_ops(const ops::Call& call, const ReduceOptions& options) {
  const DType input = call.inputs[0].dtype;
  const DType result = call.results[0].dtype;
  const bool logical = call.op == Reduction::Any || call.op == Reduction::All;
  return call.inputs.size() == 1 && !options.skip_nan && !options.exact && !options.accumulate &&
         options.largest && !numerics::is_float8(input) &&
         !is_integer_mean(call.op, input, result) &&
         (logical || (input != DType::Bool && result != DType::Bool));
}

}  // namespace

std::vector<Tensor> run(const Op& op, const TensorView& input, const RunOptions& options) {
  if (op.kind() == OpKind::AllReduce) {
    fail(ErrorKind::InvalidArgument, "AllReduce needs its other devices; run it on a Group");
  }
  const TensorSpec wanted = op.input().spec();
  TensorView x = input;
  if (op.input().dtype == DTypeIr::BoolU8 && x.dtype == DType::UInt8) x.dtype = DType::Bool;
  if (x.spec() != wanted) {
    fail(x.dtype != wanted.dtype ? ErrorKind::InvalidType : ErrorKind::InvalidArgument,
         "{}: the tensor is {} {}, but the op's input is {} {}", to_string(op.kind()),
         to_string(x.dtype), to_string(x.shape), to_string(wanted.dtype), to_string(wanted.shape));
  }
  std::vector<Tensor> results = run_call(op, x, options);
  const Dims shape = op.outputs()[0].shape;
  for (Tensor& result : results) result = {result.owner(), result.view().reshape(shape)};
  return results;
}

std::vector<Op> ops_of(Reduction op, const TensorView& x, const ReduceOptions& options) {
  const ops::Call call = ops::check_call(op, x, options);
  if (!has_ops(call, options)) return {};

  const TensorIr input{{1}, x.shape, TensorStatus::ReadOnly, to_ir(x.dtype)};
  const int axis = call.reduced.count() == 1 ? std::countr_zero(call.reduced.to_ulong()) : -1;
  const auto out = [&](std::size_t result, bool along_axis) {
    Dims shape = along_axis ? x.shape : Dims{1};
    if (along_axis) shape[axis] = options.k;
    return TensorIr{{2 + result}, shape, TensorStatus::NotInit, to_ir(call.results[result].dtype)};
  };
  if (const auto kind = find_kind(op, FieldsType::WithIndices); kind && axis >= 0) {
    return {Op(*kind, ReduceDimWithIndicesOpIr{input, axis, out(0, true), out(1, true)})};
  }

  const bool is_whole = call.reduced == every_axis(x.rank()) && !(axis >= 0 && options.axes.list());
  std::vector<Op> ops;
  for (std::size_t result = 0; result < call.results.size(); ++result) {
    const Reduction part =
        op == Reduction::MinMax ? std::array{Reduction::Min, Reduction::Max}[result] : op;
    if (const auto kind = find_kind(part, FieldsType::Whole); kind && is_whole) {
      ops.emplace_back(*kind, ReduceOpIr{input, out(result, false)});
    } else if (const auto along = find_kind(part, FieldsType::OneAxis); along && axis >= 0) {
      ops.emplace_back(op == Reduction::TopK && result == 1 ? OpKind::ArgTopK : *along,
                       ReduceDimOpIr{input, out(result, true), axis, options.k});
    }
  }
  return ops;
}

}  // namespace treefold::ir
