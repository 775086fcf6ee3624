#include "windowed/running_topk.hpp"

#include <algorithm>
#include <bit>

#include "treefold/reduce.hpp"
#include "windowed/windows.hpp"

namespace treefold::windowed {

RunningTopK::RunningTopK(const Region& rows, ReduceOptions options)
    : options_(std::move(options)), last_(rows.shape.size() - 1), order_(axes_in_order(last_ + 1)) {
  std::swap(order_[std::countr_zero(rows.reduced.to_ulong())], order_[last_]);
  Dims shape = rows.outputs[0].permute(order_).shape;
  shape.back() = 2 * options_.k;
  values_ = Tensor::empty({rows.outputs[0].dtype, shape});
  indices_ = Tensor::empty({DType::Int64, shape});
  options_.axes = last_;
  options_.index_dtype.reset();
}

template <typename IndexOf>
std::int64_t RunningTopK::place_best(const TensorView& rows, std::int64_t start,
                                     const IndexOf& index_of) {
  const std::int64_t count = std::min(options_.k, rows.shape.back());
  ReduceOptions options = options_;
  options.k = count;
  const auto [values, places] = topk(rows, count, options);
  auto* const found = places.template data<std::int64_t>();
  const std::int64_t size = places.view().size();
  for (std::int64_t i = 0; i < size; ++i) {
    found[i] = index_of(indices_.data<std::int64_t>() + i / count * 2 * options_.k, found[i]);
  }
  copy(values, values_.view().slice(last_, start, count));
  copy(places, indices_.view().slice(last_, start, count));
  return count;
}

void RunningTopK::add(const TensorView& window) {
  const TensorView rows = window.permute(order_);
  const std::int64_t count = place_best(
      rows, held_, [&](const std::int64_t* /*row*/, std::int64_t i) { return seen_ + i; });
  seen_ += rows.shape.back();
  held_ = place_best(values_.view().slice(last_, 0, held_ + count), 0,
                     [](const std::int64_t* row, std::int64_t i) { return row[i]; });
}

void RunningTopK::write(const TensorView& values, const TensorView& indices) const {
  copy(values_.view().slice(last_, 0, held_), values.permute(order_));
  // Over no axes, a sum only converts.
  sum(indices_.view().slice(last_, 0, held_),
      {.axes = Axes::none(), .dtype = indices.dtype, .out = {indices.permute(order_)}});
}

}  // namespace treefold::windowed
