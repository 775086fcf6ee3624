#include "arguments.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>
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

int to_int(std::string_view name, nb::handle value) {
  return static_cast<int>(std::clamp<std::int64_t>(to_integer(name, value), INT_MIN, INT_MAX));
}

double to_real(std::string_view name, nb::handle value) {
  double number = 0;
  if (!nb::try_cast(value, number)) wrong_type(name, "a real number", value);
  return number;
}

bool to_flag(std::string_view name, nb::handle value) {
  if (!PyNumber_Check(value.ptr())) wrong_type(name, "a bool", value);
  const int truth = PyObject_IsTrue(value.ptr());
  if (truth < 0) nb::raise_python_error();
  return truth != 0;
}

std::optional<TensorView>* operand_named(ReduceOptions& options, std::string_view name) {
  if (name == "where") return &options.where;
  if (name == "other") return &options.other;
  if (name == "ids") return &options.ids;
  if (name == "weight") return &options.weight;
  if (name == "bias") return &options.bias;
  return nullptr;
}

struct Keyword {
  std::string_view name;
  void (*set)(ReduceOptions& options, nb::handle value);
};

constexpr std::array plain_keywords = std::to_array<Keyword>({
    {"keepdims", [](auto& to, auto value) { to.keepdims = to_flag("keepdims", value); }},
    {"dtype", [](auto& to, auto value) { to.dtype = to_dtype(value); }},
    {"accumulate", [](auto& to, auto value) { to.accumulate = to_dtype(value); }},
    {"index_dtype", [](auto& to, auto value) { to.index_dtype = to_dtype(value); }},
    {"skip_nan", [](auto& to, auto value) { to.skip_nan = to_flag("skip_nan", value); }},
    {"correction", [](auto& to, auto value) { to.correction = to_real("correction", value); }},
    {"ord", [](auto& to, auto value) { to.ord = to_real("ord", value); }},
    {"k", [](auto& to, auto value) { to.k = to_integer("k", value); }},
    {"largest", [](auto& to, auto value) { to.largest = to_flag("largest", value); }},
    {"eps", [](auto& to, auto value) { to.eps = to_real("eps", value); }},
    {"strategy", [](auto& to, auto value) { to.strategy = to_strategy(value); }},
    {"device", [](auto& to, auto value) { to.device = to_device(value); }},
    {"threads", [](auto& to, auto value) { to.threads = to_int("threads", value); }},
    {"tune", [](auto& to, auto value) { to.tune = to_tune_mode(value); }},
    {"numerics", [](auto& to, auto value) { to.numerics = to_int("numerics", value); }},
});

void add_output(CallArguments& call, nb::handle array) {
  call.options.out.push_back(call.out.emplace_back(call.x.operand(array, Access::Write)).view());
}

/// Returns whether `name` is a keyword.
bool set_keyword(CallArguments& call, std::string_view name, nb::handle value) {
  const auto* keyword = std::ranges::find(plain_keywords, name, &Keyword::name);
  if (keyword != plain_keywords.end()) {
    if (!value.is_none()) keyword->set(call.options, value);
  } else if (std::optional<TensorView>* operand = operand_named(call.options, name)) {
    if (!value.is_none()) *operand = call.operands.emplace_back(call.x.operand(value)).view();
  } else if (name != "out") {
    return false;
  } else if (nb::isinstance<nb::tuple>(value)) {
    for (const nb::handle array : value) add_output(call, array);
  } else if (!value.is_none()) {
    add_output(call, value);
  }
  return true;
}

/// Advice for a keyword of NumPy or PyTorch.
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

ReduceStrategy to_strategy(nb::handle value) {
  if (nb::isinstance<ReduceStrategy>(value)) return nb::cast<ReduceStrategy>(value);
  if (!nb::isinstance<nb::str>(value)) wrong_type("strategy", "a ReduceStrategy or a name", value);
  return parse_strategy(to_text("strategy", value));
}

TuneMode to_tune_mode(nb::handle value) { return parse_tune_mode(to_text("tune", value)); }

Axes to_axes(nb::handle value) {
  if (value.is_none()) return {};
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

nb::tuple to_tuple(const Dims& dims) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(dims.size()));
  if (!tuple.is_valid()) nb::raise_python_error();
  for (int i = 0; i < dims.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::int_(dims[i]).release().ptr());
  }
  return tuple;
}

std::string name_of_type(nb::handle value) { return nb::inst_name(value).c_str(); }

CallArguments::CallArguments(Reduction op, nb::handle input, nb::handle axis,
                             const nb::dict& keywords)
    : x(input) {
  options.axes = to_axes(axis);
  options.stream = x.stream();
  for (const auto [key, value] : keywords) {
    const auto name = to_text("a keyword", key);
    if (!set_keyword(*this, name, value)) {
      throw Error(ErrorKind::InvalidType, std::string(to_string(op)) +
                                              "() got an unexpected keyword argument '" +
                                              std::string(name) + "'" + counterpart_of(name));
    }
  }
}

}  // namespace treefold::python
