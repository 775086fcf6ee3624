#include "plan/footprint.hpp"

namespace treefold::plan {

Dims squeezed(const Dims& shape) {
  Dims lengths;
  for (const std::int64_t length : shape) {
    if (length != 1) lengths.push_back(length);
  }
  return lengths;
}

AxisSet squeezed_axes(const Dims& shape, AxisSet axes) {
  AxisSet result;
  for (int axis = 0, place = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) result[place++] = axes[axis];
  }
  return result;
}

AxisSet operand_footprint(const Dims& operand, const Dims& result, AxisSet footprint) {
  const int missing = result.size() - operand.size();
  for (int axis = 0, place = 0; axis < result.size(); ++axis) {
    if (result[axis] == 1) continue;
    while (!footprint[place]) ++place;
    footprint[place++] = axis >= missing && operand[axis - missing] != 1;
  }
  return footprint;
}

TensorView laid_along(const TensorView& view, AxisSet footprint, int rank) {
  TensorView laid = view;
  laid.shape = Dims::filled(rank, 1);
  laid.byte_strides = Dims::filled(rank, 0);
  for (int axis = 0, place = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == 1) continue;
    while (!footprint[place]) ++place;
    laid.shape[place] = view.shape[axis];
    laid.byte_strides[place++] = view.byte_strides[axis];
  }
  return laid;
}

}  // namespace treefold::plan
