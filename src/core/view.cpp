#include "treefold/view.hpp"

#include "core/axes.hpp"
#include "core/fail.hpp"
#include "core/memory.hpp"

namespace treefold {

std::int64_t TensorSpec::bytes() const {
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(element_count(shape), size_of(dtype), &bytes)) {
    fail(ErrorKind::InvalidArgument, "{} {} has more bytes than 64 bits can count",
         to_string(dtype), to_string(shape));
  }
  return bytes;
}

TensorView TensorView::contiguous(const void* data, DType dtype, const Dims& shape, Device device) {
  TensorView view{const_cast<void*>(data), dtype, shape, shape, device};
  const bool empty = view.spec().bytes() == 0;  // Its other lengths may overflow a stride.
  std::int64_t stride = size_of(dtype);
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    view.byte_strides[axis] = stride;
    if (!empty) stride *= shape[axis];
  }
  return view;
}

TensorView TensorView::strided(const void* data, DType dtype, const Dims& shape,
                               const Dims& strides, Device device) {
  TensorView view{const_cast<void*>(data), dtype, shape, strides, device};
  for (std::int64_t& stride : view.byte_strides) {
    if (__builtin_mul_overflow(stride, size_of(dtype), &stride)) {
      fail(ErrorKind::InvalidArgument, "strides {} overflow 64-bit offsets", to_string(strides));
    }
  }
  return view;
}

bool TensorView::is_contiguous() const {
  if (byte_range(*this).size() == 0) return true;
  std::int64_t stride = size_of(dtype);
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && byte_strides[axis] != stride) return false;
    stride *= shape[axis];
  }
  return true;
}

TensorView TensorView::slice(int axis, std::int64_t start, std::int64_t length,
                             std::int64_t step) const {
  axis = resolve_axis(axis, shape);
  const auto inside = [&](std::int64_t index) { return index >= 0 && index < shape[axis]; };
  std::int64_t last = 0;
  const bool fits = length > 0 && inside(start) &&
                    !__builtin_mul_overflow(length - 1, step, &last) &&
                    !__builtin_add_overflow(last, start, &last) && inside(last);
  if (step == 0 || !(fits || (length == 0 && start >= 0 && start <= shape[axis]))) {
    fail(ErrorKind::InvalidArgument,
         "a slice of {} indices from {} in steps of {} does not fit axis {} of shape {}", length,
         start, step, axis, to_string(shape));
  }
  TensorView view = *this;
  view.shape[axis] = length;
  if (length > 0) view.data = advance(data, start * byte_strides[axis]);
  if (length > 1) view.byte_strides[axis] *= step;
  return view;
}

TensorView TensorView::permute(const Dims& order) const {
  if (resolve_axes(order, shape) != every_axis(rank())) {
    fail(ErrorKind::InvalidAxis, "{} is not an order of the {} axes of shape {}", to_string(order),
         rank(), to_string(shape));
  }
  TensorView view = *this;
  for (int i = 0; i < rank(); ++i) {
    const int axis = resolve_axis(order[i], shape);
    view.shape[i] = shape[axis];
    view.byte_strides[i] = byte_strides[axis];
  }
  return view;
}

TensorView TensorView::broadcast_to(const Dims& target) const {
  TensorView view = *this;
  view.shape = target;
  view.byte_strides = Dims::filled(target.size(), 0);
  const int added = target.size() - rank();
  for (int axis = 0; axis < rank(); ++axis) {
    if (added < 0 || (shape[axis] != 1 && shape[axis] != target[added + axis])) {
      fail(ErrorKind::InvalidArgument, "shape {} does not broadcast to {}", to_string(shape),
           to_string(target));
    }
    if (shape[axis] == target[added + axis]) view.byte_strides[added + axis] = byte_strides[axis];
  }
  return view;
}

TensorView TensorView::reshape(const Dims& target) const {
  if (element_count(target) != size()) {
    fail(ErrorKind::InvalidArgument, "cannot reshape {} to {}: the element counts differ",
         to_string(shape), to_string(target));
  }
  if (!is_contiguous()) {
    fail(ErrorKind::InvalidArgument, "cannot reshape a view with byte strides {}; copy it first",
         to_string(byte_strides));
  }
  TensorView view = contiguous(data, dtype, target, device);
  view.byte_swapped = byte_swapped;
  return view;
}

}  // namespace treefold
