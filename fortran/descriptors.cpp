#include "descriptors.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace treefold::fortran {
namespace {

DType dtype_of(const CFI_cdesc_t& array, std::string_view name) {
  if (array.type == CFI_type_double) return DType::Float64;
  if (array.type == CFI_type_float) return DType::Float32;
  if (array.type == CFI_type_int32_t) return DType::Int32;
  if (array.type == CFI_type_int64_t) return DType::Int64;
  fail(ErrorKind::InvalidType, "`{}` must be real or integer, of 32 or 64 bits", name);
}

TensorView view_as(DType type, const CFI_cdesc_t& array, std::string_view name) {
  TensorView view{array.base_addr, type};
  for (int i = array.rank - 1; i >= 0; --i) {
    view.shape.push_back(std::max<std::int64_t>(array.dim[i].extent, 0));
    view.byte_strides.push_back(array.dim[i].sm);
  }
  // gfortran gives this extent to an empty (1:-1) too. Refusing that is better than summing
  // nothing.
  if (array.rank > 0 && array.dim[array.rank - 1].extent == -1) {
    fail(ErrorKind::InvalidArgument,
         "`{}` is of assumed size, or has bounds like (1:-1); pass a section x(1:n), n >= 0", name);
  }
  if (array.base_addr == nullptr && view.size() > 0) {
    fail(ErrorKind::InvalidArgument, "`{}` is not allocated", name);
  }
  return view;
}

TensorView conforming(const TensorView& view, const TensorView& x, std::string_view name) {
  const auto fits = [](std::int64_t own, std::int64_t wanted) { return own == wanted || own == 1; };
  if (view.rank() > x.rank() ||
      !std::equal(view.shape.begin(), view.shape.end(), x.shape.end() - view.rank(), fits)) {
    fail(ErrorKind::InvalidArgument,
         "`{}` has shape {}, which is not that of the array, {}, nor of its first dimensions", name,
         shape_text(view.shape), shape_text(x.shape));
  }
  return view.broadcast_to(x.shape);
}

}  // namespace

TensorView view_of(const CFI_cdesc_t& array, std::string_view name) {
  return view_as(dtype_of(array, name), array, name);
}

c::Field field_of(const CFI_cdesc_t& x, const CFI_cdesc_t* mask, const CFI_cdesc_t* weights,
                  bool skip_nan) {
  c::Field field{.x = view_of(x, "x"), .skip_nan = skip_nan};
  // A logical's first byte is its lowest, which is not 0 if it is true.
  if (mask != nullptr) {
    field.where = conforming(view_as(DType::Bool, *mask, "mask"), field.x, "mask");
  }
  if (weights == nullptr) return field;
  field.other = conforming(view_of(*weights, "weights"), field.x, "weights");
  if (field.other->dtype != field.x.dtype) {
    fail(ErrorKind::InvalidType, "`weights` are {}, but the array is {}; give them one kind",
         to_string(field.other->dtype), to_string(field.x.dtype));
  }
  return c::with_nans_masked(field);
}

std::string shape_text(const Dims& shape) {
  std::string text;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    text += std::to_string(shape[axis]) + (axis > 0 ? ", " : "");
  }
  return "(" + text + ")";
}

}  // namespace treefold::fortran
