#include "reference/reference.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "reference/rows.hpp"
#include "reference/scans.hpp"

namespace treefold::reference {
namespace {

using enum Reduction;

bool keeps_shape(Reduction op) {
  return op == Softmax || op == LogSoftmax || op == RmsNorm || op == LayerNorm || is_scan(op);
}

bool needs_elements(Reduction op) {
  return std::ranges::count(
             std::array{Min, Max, MinMax, AbsMax, ArgMin, ArgMax, MinWithIndex, MaxWithIndex}, op) >
         0;
}

bool takes_ids(Reduction op) { return op == LogProb || op == CrossEntropy; }

bool is_reduced(Reduction op, const ReduceOptions& options, int axis, int rank) {
  if (const auto& list = options.axes.list()) {
    return std::ranges::count(*list, axis) + std::ranges::count(*list, axis - rank) > 0;
  }
  const bool last_only = keeps_shape(op) || op == TopK || op == Dot || takes_ids(op);
  return !last_only || axis == rank - 1;
}

DType without_sign(DType type) {
  switch (type) {
    case DType::Int8: return DType::UInt8;
    case DType::Int16: return DType::UInt16;
    case DType::Int32: return DType::UInt32;
    case DType::Int64: return DType::UInt64;
    default: return type;
  }
}

DType usual_type(Reduction op, DType input) {
  const bool is_float8 = input == DType::Float8E4M3FN || input == DType::Float8E5M2;
  const DType own = is_float8 ? DType::Float32 : input;
  if (op == Any || op == All) return DType::Bool;
  if (op == ArgMin || op == ArgMax || op == CountNonzero) return DType::Int64;
  if (is_float(input)) return takes_ids(op) && own != DType::Float64 ? DType::Float32 : own;
  if (op == Sum || op == Prod || op == Dot) {
    return is_signed_integer(input) || input == DType::Bool ? DType::Int64 : DType::UInt64;
  }
  if (op == AbsMax) return without_sign(input);
  return is_exact(op, input, {}) ? input : DType::Float64;
}

std::vector<DType> result_types(Reduction op, DType input, const ReduceOptions& options) {
  const DType first = options.dtype.value_or(usual_type(op, input));
  if (op == VarMean || op == MinMax) return {first, first};
  if (op == MinWithIndex || op == MaxWithIndex || op == TopK) {
    return {first, options.index_dtype.value_or(DType::Int64)};
  }
  return {first};
}

/// The shape that `x` and `other` broadcast to.
Dims domain(const TensorView& x, const ReduceOptions& options) {
  if (!options.other) return x.shape;
  const bool x_is_longer = x.rank() >= options.other->rank();
  Dims shape = x_is_longer ? x.shape : options.other->shape;
  const Dims& shorter = x_is_longer ? options.other->shape : x.shape;
  for (int back = 1; back <= shorter.size(); ++back) {
    if (shape[shape.size() - back] == 1)
      shape[shape.size() - back] = shorter[shorter.size() - back];
  }
  return shape;
}

RowResults reduce_rows(Reduction op, const TensorView& input, const ReduceOptions& options,
                       const Dims& shape, const AxisSplit& axes) {
  const auto list = [&](const std::optional<TensorView>& view) {
    return view ? read_numbers(view->broadcast_to(shape).permute(axes.kept_then_reduced))
                : std::vector<Number>();
  };
  const std::vector<Number> x = list(input);
  const std::vector<Number> where = list(options.where);
  const std::vector<Number> other = list(options.other);
  const std::vector<Number> weight = list(options.weight);
  const std::vector<Number> bias = list(options.bias);
  std::vector<Number> ids(axes.rows);
  if (const auto& view = options.ids) {
    ids = read_numbers(view->shape == axes.with_ones ? *view : view->broadcast_to(axes.kept));
  }

  RowResults all;
  for (std::int64_t r = 0; r < axes.rows; ++r) {
    const auto part = [&](std::span<const Number> values) {
      return values.empty() ? values : values.subspan(r * axes.length, axes.length);
    };
    Row row{input.dtype, part(x), part(other), part(weight), part(bias), {}, ids[r]};
    for (std::int64_t i = 0; i < axes.length; ++i) {
      row.counted.push_back((where.empty() || part(where)[i] != 0) &&
                            !(options.skip_nan && std::isnan(row.x[i])));
    }
    const RowResults results = (is_scan(op) ? scan_row : reduce_row)(op, row, options);
    for (const int i : {0, 1}) all[i].insert(all[i].end(), results[i].begin(), results[i].end());
  }
  return all;
}

}  // namespace

AxisSplit split_axes(Reduction op, const Dims& shape, const ReduceOptions& options) {
  AxisSplit split;
  Dims reduced_axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const bool reduced = is_reduced(op, options, axis, shape.size());
    (reduced ? reduced_axes : split.kept_then_reduced).push_back(axis);
    (reduced ? split.length : split.rows) *= shape[axis];
    split.with_ones.push_back(reduced ? 1 : shape[axis]);
    if (!reduced) split.kept.push_back(shape[axis]);
  }
  for (const std::int64_t axis : reduced_axes) split.kept_then_reduced.push_back(axis);
  return split;
}

std::vector<Tensor> reduce(Reduction op, const TensorView& x, const ReduceOptions& options) {
  Dims shape = domain(x, options);
  const AxisSplit axes = split_axes(op, shape, options);
  if (needs_elements(op) && axes.length == 0 && axes.rows > 0) {
    throw std::invalid_argument("an extremum of nothing");
  }
  const RowResults values = reduce_rows(op, x, options, shape, axes);

  if (op == TopK) {
    shape[static_cast<int>(axes.kept_then_reduced.back())] = options.k;
  } else if (!keeps_shape(op)) {
    shape = options.keepdims ? axes.with_ones : axes.kept;
  }
  // Floats saturate on their way to an integer type, but integers and counts wrap.
  const bool integral =
      (is_exact(reduction_of(op), x.dtype, options) && !is_float(x.dtype)) || op == CountNonzero;
  std::vector<Tensor> results;
  for (const DType type : result_types(reduction_of(op), x.dtype, options)) {
    std::vector<std::uint64_t> bits;
    for (const Number value : values[results.size()]) {
      bits.push_back(integral && is_integer(type) ? wrap(value) : encode(type, value));
    }
    const Tensor& result = results.emplace_back(from_bits({type, shape}, bits));
    if (keeps_shape(op) || op == TopK)
      write_bits(result.view().permute(axes.kept_then_reduced), bits);
  }
  return results;
}

}  // namespace treefold::reference
