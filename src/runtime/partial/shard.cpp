#include "runtime/partial/shard.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "runtime/partial/product_shard.hpp"
#include "runtime/transfer.hpp"
#include "treefold/reduce.hpp"

namespace treefold::runtime {
namespace {

// An empty piece says nothing about the whole, so it is checked as one that has an element.
ops::Call check_empty_shard(const PartialHeader& header, TensorView x, ReduceOptions options) {
  const auto fill = [&](TensorView& view) {
    const int axis = header.cut_axis() - (header.shape(1).size() - view.rank());
    if (axis < 0 || view.shape[axis] != 0) return;
    view.shape[axis] = 1;
    view = shape_only(view.dtype, view.shape, view.device);
  };
  fill(x);
  for_each_tensor_option(options, [&](const OptionInfo& option, TensorView& view) {
    if (!option.per_result) fill(view);
  });
  return ops::check_call(header.op(), x, options);
}

Shard check_fold_shard(Reduction op, const TensorView& x, const ReduceOptions& options) {
  if (!ops::is_decomposed(op) || ops::keeps_shape(op)) {
    fail(ErrorKind::InvalidArgument, "{}: this op cannot be computed from pieces", to_string(op));
  }
  const Dims shape = options.other ? broadcast_shapes(x.shape, options.other->shape) : x.shape;
  const PartialHeader header(op, x.dtype, shape, options);
  const std::int64_t length = shape[header.cut_axis()];
  return {
      .header = header,
      .length = length,
      .call = length == 0 ? check_empty_shard(header, x, options) : ops::check_call(op, x, options),
      .execution = execution_of(options, x.device)};
}

void bring_inputs_to_device(Shard& shard) {
  for (int input = 0; input < std::ssize(shard.call.inputs); ++input) {
    TensorView& view = shard.call.inputs[input];
    const bool is_read =
        shard.length > 0 || shard.call.graph.operand_scope(input) == graph::Scope::Row;
    if (!is_read || view.device == shard.execution.device) continue;
    shard.copies.push_back(bring_to(view, shard.execution.device, shard.execution.stream));
    view = shard.copies.back();
  }
}

}  // namespace

void Shard::append_to(PartialFold& fold) const {
  if (header.op() == Reduction::Matmul) return append_product(*this, fold);
  fold.append(header.shape(length), call.inputs);
}

Shard check_shard(Reduction op, const TensorView& x, const ReduceOptions& options) {
  if (!options.out.empty()) {
    fail(ErrorKind::InvalidArgument, "{}: a reduction of pieces does not take out", to_string(op));
  }
  Shard shard =
      op == Reduction::Matmul ? check_product_shard(x, options) : check_fold_shard(op, x, options);
  bring_inputs_to_device(shard);
  return shard;
}

void check_whole(const PartialHeader& header, std::int64_t length) {
  if (length == 0 || header.op() == Reduction::Matmul) return;
  ops::check_call(header.op(), shape_only(header.type(), header.shape(length)), header.options());
}

std::vector<Tensor> results_of(const PartialHeader& header, const PartialFold& fold,
                               std::span<const TensorView> inputs, Device device) {
  const Dims shape = reduced_shape(header.shape(1), header.reduced(), header.options().keepdims);
  std::vector<Tensor> results = fold.finish(inputs);
  for (Tensor& result : results) {
    result = {result.owner(), result.view().reshape(shape)};
    if (result.device() != device) result = copy_to(result, device, fold.execution().stream);
  }
  return results;
}

std::vector<Tensor> results_of_nothing(const PartialHeader& header, Device device, Stream stream) {
  // The options' views are read on the device, so they too must be empty.
  const TensorView x = shape_only(header.type(), header.shape(0), device);
  ReduceOptions options = header.options(device);
  for_each_tensor_option(options, [&](const OptionInfo& /*option*/, TensorView& view) {
    view = view.broadcast_to(x.shape);
  });
  options.stream = stream;
  return reduce(header.op(), x, options);
}

}  // namespace treefold::runtime
