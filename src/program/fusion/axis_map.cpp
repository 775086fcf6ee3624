#include "program/fusion/axis_map.hpp"

namespace treefold::program {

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

AxisSet operand_axis_map(const Dims& operand, const Dims& result, AxisSet axis_map) {
  const int missing = result.size() - operand.size();
  for (int axis = 0, place = 0; axis < result.size(); ++axis) {
    if (result[axis] == 1) continue;
    while (!axis_map[place]) ++place;
    axis_map[place++] = axis >= missing && operand[axis - missing] != 1;
  }
  return axis_map;
}

TensorView laid_along(const TensorView& view, AxisSet axis_map, int rank) {
  TensorView laid = view;
  laid.shape = Dims::filled(rank, 1);
  laid.byte_strides = Dims::filled(rank, 0);
  for (int axis = 0, place = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == 1) continue;
    while (!axis_map[place]) ++place;
    laid.shape[place] = view.shape[axis];
    laid.byte_strides[place++] = view.byte_strides[axis];
  }
  return laid;
}

}  // namespace treefold::program
