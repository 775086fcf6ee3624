#include "runtime/partial/shard.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "ops/exact.hpp"
#include "runtime/partial/product_shard.hpp"
#include "runtime/plan.hpp"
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
  return {header, length,
          length == 0 ? check_empty_shard(header, x, options) : ops::check_call(op, x, options)};
}

Shard check_exact_shard(Reduction op, const TensorView& x, const ReduceOptions& options) {
  const ops::Call call = ops::check_call(op, x, options);
  return {PartialHeader(op, x.dtype, call.shape, options), reduced_length(call.shape, call.reduced),
          call, ops::exact_spec(call, options)};
}

}  // namespace

Shard check_shard(Reduction op, const TensorView& x, const ReduceOptions& options) {
  if (!options.out.empty()) {
    fail(ErrorKind::InvalidArgument, "{}: a reduction of pieces does not take out", to_string(op));
  }
  if (options.exact) return check_exact_shard(op, x, options);
  return op == Reduction::Matmul ? check_product_shard(x, options)
                                 : check_fold_shard(op, x, options);
}

std::shared_ptr<const Shard> remembered_shard(Reduction op, const TensorView& x,
                                              const ReduceOptions& options) {
  return PlanCache::of_this_thread().get(
      [&](PlanKey& key) {
        key.add(PlanOf::Shard);
        add_call(key, op, x, options);
      },
      [&] { return std::make_shared<Shard>(check_shard(op, x, options)); });
}

BoundShard::BoundShard(const Shard& checked, const TensorView& x, const ReduceOptions& options)
    : shard(checked), execution(execution_of(options, x.device)), inputs(checked.call.inputs) {
  int input = 0;
  const auto bind = [&](const TensorView& given) {
    const bool is_read =
        shard.length > 0 || shard.call.graph.operand_scope(input) == graph::Scope::Row;
    TensorView& view = inputs[input++];
    view.data = is_read ? given.data : nullptr;
    if (!is_read) return;
    require_address(view);
    if (view.device == execution.device) return;
    view = copies.emplace_back(bring_to(view, execution.device, execution.stream));
  };
  bind(x);
  for_each_tensor_option(options,
                         [&](const OptionInfo& /*option*/, const TensorView& view) { bind(view); });
}

void BoundShard::append_to(PartialFold& fold) const {
  if (shard.header.op() == Reduction::Matmul) return append_product(*this, fold);
  fold.append(shard.header.shape(shard.length), inputs);
}

void check_whole(const PartialHeader& header, std::int64_t length) {
  if (length == 0 || header.op() == Reduction::Matmul) return;
  ops::check_call(header.op(), shape_only(header.type(), header.shape(length)), header.options());
}

std::vector<Tensor> delivered(std::vector<Tensor> results, const PartialHeader& header,
                              Device device, Stream stream) {
  for (Tensor& result : results) {
    if (result.shape() != header.result_shape())
      result = {result.owner(), TensorView::contiguous(result.data(), result.dtype(),
                                                       header.result_shape(), result.device())};
    if (result.device() != device) result = copy_to(result, device, stream);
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
