// Treefold's errors as Python's.
#include <nanobind/nanobind.h>

#include <string>

#include "treefold/error.hpp"

namespace treefold::python {
namespace {

namespace nb = nanobind;

PyObject* axis_error = nullptr;
PyObject* planes_unavailable = nullptr;
PyObject* imprecise_plane_dim = nullptr;

PyObject* exception_for(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::InvalidArgument:
    case ErrorKind::InvalidFormat:
    case ErrorKind::Mismatch: return PyExc_ValueError;
    case ErrorKind::InvalidAxis: return axis_error;
    case ErrorKind::InvalidType: return PyExc_TypeError;
    case ErrorKind::Io: return PyExc_OSError;
    case ErrorKind::OutOfMemory: return PyExc_MemoryError;
    case ErrorKind::PlanesUnavailable: return planes_unavailable;
    case ErrorKind::ImprecisePlaneDim: return imprecise_plane_dim;
    case ErrorKind::Timeout: return PyExc_TimeoutError;
    case ErrorKind::Unavailable:
    case ErrorKind::Backend: break;
  }
  return PyExc_RuntimeError;
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // A message may quote input that is not UTF-8, which this way of setting it replaces.
    PyErr_Format(exception_for(error.kind()), "%s", error.what());
  }
}

PyObject* add_exception(nb::module_& module, const char* name, nb::handle bases, const char* doc) {
  const std::string full_name = std::string(PyModule_GetName(module.ptr())) + "." + name;
  PyObject* type = PyErr_NewExceptionWithDoc(full_name.c_str(), doc, bases.ptr(), nullptr);
  if (type == nullptr) nb::raise_python_error();
  module.attr(name) = nb::handle(type);
  return type;
}

}  // namespace

void bind_errors(nb::module_ module) {
  axis_error =
      add_exception(module, "AxisError",
                    nb::make_tuple(nb::handle(PyExc_ValueError), nb::handle(PyExc_IndexError)),
                    "An axis is out of range or repeated.");
  planes_unavailable = add_exception(module, "PlanesUnavailable", PyExc_RuntimeError,
                                     "The strategy asks for planes on a device that has none.");
  imprecise_plane_dim =
      add_exception(module, "ImprecisePlaneDim", PyExc_RuntimeError,
                    "The strategy asks for planes on a device whose plane width varies.");
  nb::register_exception_translator(translate);
}

}  // namespace treefold::python
