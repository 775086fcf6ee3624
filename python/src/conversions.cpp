#include "conversions.hpp"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <climits>

#include "treefold/error.hpp"
#include "treefold/tuning.hpp"

namespace treefold::python {
namespace {

[[noreturn]] void wrong_type(std::string_view name, std::string_view expected, nb::handle value) {
  throw Error(ErrorKind::InvalidType, std::string(name) + " must be " + std::string(expected) +
                                          ", not " + name_of_type(value));
}

std::int64_t to_integer(std::string_view name, nb::handle value) {
  if (PyBool_Check(value.ptr()) || !PyIndex_Check(value.ptr())) {
    wrong_type(name, "an integer", value);
  }
  // One too large for 64 bits saturates, and is then out of range for whatever reads it.
  const Py_ssize_t number = PyNumber_AsSsize_t(value.ptr(), nullptr);
  if (number == -1 && PyErr_Occurred()) nb::raise_python_error();
  return number;
}

std::string counterpart_of(std::string_view name) {
  if (name == "dim" || name == "axes") return "; use 'axis'";
  if (name == "keepdim") return "; use 'keepdims'";
  if (name == "ddof" || name == "unbiased") return "; use 'correction'";
  return name == "p" ? "; use 'ord'" : "";
}

}  // namespace

std::string_view to_text(std::string_view name, nb::handle value) {
  if (!nb::isinstance<nb::str>(value)) wrong_type(name, "a string", value);
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (text == nullptr) nb::raise_python_error();
  return {text, static_cast<std::size_t>(size)};
}

DType to_dtype(nb::handle value) {
  if (nb::isinstance<nb::str>(value)) return parse_dtype(to_text("dtype", value));
  static constinit LibraryHelper name_of("dtype_name");
  return parse_dtype(nb::cast<std::string_view>(name_of(value)));
}

Device to_device(nb::handle value) {
  if (nb::isinstance<DeviceInfo>(value)) return nb::cast<const DeviceInfo&>(value).device;
  return parse_device(to_text("device", nb::str(value)));
}

Axes to_axes(nb::handle value) {
  const bool is_list =
      !PyLong_Check(value.ptr()) &&
      (PyTuple_Check(value.ptr()) || PyList_Check(value.ptr()) || PyRange_Check(value.ptr()) ||
       nb::getattr(value, "ndim", nb::none()).equal(nb::int_(1)));
  if (!is_list) return to_integer("an axis", value);
  Dims axes;
  for (const nb::handle axis : value) axes.push_back(to_integer("an axis", axis));
  return axes;
}

Dims to_dims(nb::handle sequence) {
  Dims dims;
  for (const nb::handle value : sequence) dims.push_back(to_integer("a length", value));
  return dims;
}

void* to_address(nb::handle number) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has only integers for addresses.
  return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(number));
}

void read_field(std::string_view name, nb::handle value, bool& field) {
  if (!PyNumber_Check(value.ptr())) wrong_type(name, "a bool", value);
  const int truth = PyObject_IsTrue(value.ptr());
  if (truth < 0) nb::raise_python_error();
  field = truth != 0;
}

void read_field(std::string_view name, nb::handle value, int& field) {
  field = static_cast<int>(std::clamp<std::int64_t>(to_integer(name, value), INT_MIN, INT_MAX));
}

void read_field(std::string_view name, nb::handle value, std::int64_t& field) {
  field = to_integer(name, value);
}

void read_field(std::string_view name, nb::handle value, double& field) {
  static constinit LibraryHelper check_constant("check_constant");
  if (!PyFloat_Check(value.ptr()) && !PyLong_Check(value.ptr())) check_constant(name, value);
  if (!nb::try_cast(value, field)) wrong_type(name, "a real number", value);
}

void read_field(std::string_view /*name*/, nb::handle value, DType& field) {
  field = to_dtype(value);
}

void read_field(std::string_view /*name*/, nb::handle value, Device& field) {
  field = to_device(value);
}

void read_field(std::string_view name, nb::handle value, ReduceStrategy& field) {
  if (nb::isinstance<ReduceStrategy>(value)) {
    field = nb::cast<ReduceStrategy>(value);
    return;
  }
  if (!nb::isinstance<nb::str>(value)) wrong_type(name, "a ReduceStrategy or a name", value);
  field = parse_strategy(to_text(name, value));
}

void read_field(std::string_view name, nb::handle value, TuneMode& field) {
  field = parse_tune_mode(to_text(name, value));
}

void refuse_keyword(std::string_view function, std::string_view name) {
  throw Error(ErrorKind::InvalidType, std::string(function) +
                                          "() got an unexpected keyword argument '" +
                                          std::string(name) + "'" + counterpart_of(name));
}

nb::tuple to_tuple(const Dims& dims) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(dims.size()));
  if (!tuple.is_valid()) nb::raise_python_error();
  for (int i = 0; i < dims.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::int_(dims[i]).release().ptr());
  }
  return tuple;
}

std::string name_of_type(nb::handle value) { return nb::inst_name(value).c_str(); }

}  // namespace treefold::python
