#include "numpy.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <nanobind/stl/string_view.h>
#include <numpy/arrayobject.h>

#include <array>

#include "treefold/error.hpp"

namespace treefold::python {
namespace {

static_assert(std::is_same_v<npy_intp, std::int64_t>);

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

/// NumPy's descriptor of each type that has been used. They live as long as the process.
std::array<PyArray_Descr*, all_dtypes.size()> descriptors{};

PyArray_Descr* descriptor_of(DType type) {
  PyArray_Descr*& descriptor = descriptors[static_cast<int>(type)];
  if (descriptor == nullptr) {
    static constinit LibraryHelper lookup("numpy_dtype");
    descriptor = reinterpret_cast<PyArray_Descr*>(lookup(to_string(type)).release().ptr());
  }
  return descriptor;
}

DType dtype_of(PyArray_Descr* descriptor) {
  for (const DType type : all_dtypes) {
    if (descriptors[static_cast<int>(type)] == descriptor) return type;
  }
  const DType type = to_dtype(reinterpret_cast<PyObject*>(descriptor));
  descriptor_of(type);
  return type;
}

/// Allocates if `strides` and `view.data` are null.
nb::object make_array(const TensorView& view, const npy_intp* strides, int flags) {
  PyArray_Descr* descriptor = descriptor_of(view.dtype);
  Py_INCREF(descriptor);
  PyObject* array = PyArray_NewFromDescr(&PyArray_Type, descriptor, view.rank(), view.shape.begin(),
                                         strides, view.data, flags, nullptr);
  if (array == nullptr) nb::raise_python_error();
  return nb::steal(array);
}

}  // namespace

bool is_numpy_array(nb::handle object) {
  if (PyArray_ImportNumPyAPI() < 0) nb::raise_python_error();
  return PyArray_CheckExact(object.ptr());
}

TensorView read_numpy(nb::handle array, Access access) {
  PyArrayObject* source = as_array(array);
  if (access == Access::Write && !PyArray_ISWRITEABLE(source)) {
    throw Error(ErrorKind::InvalidArgument, "the output array is read-only");
  }
  const auto rank = static_cast<std::size_t>(PyArray_NDIM(source));
  return {.data = PyArray_DATA(source),
          .dtype = dtype_of(PyArray_DESCR(source)),
          .shape = Dims(std::span(PyArray_DIMS(source), rank)),
          .byte_strides = Dims(std::span(PyArray_STRIDES(source), rank)),
          .byte_swapped = PyArray_ISBYTESWAPPED(source)};
}

nb::object new_numpy(TensorView& view) {
  nb::object array = make_array(view, nullptr, 0);
  view.data = PyArray_DATA(as_array(array));
  return array;
}

nb::object wrap_as_numpy(const TensorView& view, nb::handle owner) {
  nb::object array = make_array(view, view.byte_strides.begin(), NPY_ARRAY_WRITEABLE);
  if (PyArray_SetBaseObject(as_array(array), owner.inc_ref().ptr()) < 0) nb::raise_python_error();
  return array;
}

nb::object scalar_if_no_axes(nb::object array) {
  PyObject* result = PyArray_Return(as_array(array.release()));
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(result);
}

}  // namespace treefold::python
