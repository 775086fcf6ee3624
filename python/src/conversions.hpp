// Python values as Treefold's. Each conversion throws an error that names what it got.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "gil.hpp"
#include "treefold/options.hpp"

namespace treefold::python {

namespace nb = nanobind;

/// An object that stubs call `Any`, as they must an array of whichever library the caller uses.
struct Any : nb::object {
  using nb::object::object;
  Any(nb::object value) : nb::object(std::move(value)) {}  // NOLINT(google-explicit-constructor)

  // NOLINTNEXTLINE(readability-identifier-naming): nanobind looks for this name.
  static constexpr auto Name = nb::any::Name;
};

/// The UTF-8 of a `str`, for as long as that lives. `name` is what an error calls it.
std::string_view to_text(std::string_view name, nb::handle value);

/// A name, a dtype of any array library, or `bool`, `int` or `float`.
DType to_dtype(nb::handle value);

/// A name such as "cuda:1", a `torch.device` or a `DeviceInfo`.
Device to_device(nb::handle value);

/// An integer or a sequence of integers.
Axes to_axes(nb::handle value);

Dims to_dims(nb::handle sequence);
void* to_address(nb::handle number);

// Each reads the keyword `name` into a field of an options struct. An option of a new C++ type
// needs one more of these.
void read_field(std::string_view name, nb::handle value, bool& field);
void read_field(std::string_view name, nb::handle value, int& field);
void read_field(std::string_view name, nb::handle value, std::int64_t& field);
void read_field(std::string_view name, nb::handle value, double& field);
void read_field(std::string_view name, nb::handle value, DType& field);
void read_field(std::string_view name, nb::handle value, Device& field);
void read_field(std::string_view name, nb::handle value, ReduceStrategy& field);
void read_field(std::string_view name, nb::handle value, TuneMode& field);

template <typename Value>
void read_field(std::string_view name, nb::handle value, std::optional<Value>& field) {
  Value given{};
  read_field(name, value, given);
  field = given;
}

/// Sets the row `name` of the table of execution options, unless `value` is `None`. Returns whether
/// there is such a row.
template <typename Options>
bool set_execution_option(Options& options, std::string_view name, nb::handle value) {
  bool found = false;
  for_each_execution_option(options, [&](const OptionInfo& option, auto& field) {
    if (option.name != name) return;
    found = true;
    if (!value.is_none()) read_field(name, value, field);
  });
  return found;
}

/// Throws Python's usual error, with advice if the keyword is one of NumPy or PyTorch.
[[noreturn]] void refuse_keyword(std::string_view function, std::string_view name);

nb::tuple to_tuple(const Dims& dims);

/// "torch.Tensor", for messages.
std::string name_of_type(nb::handle value);

/// A name that is looked up on every call. It lives as long as the process.
inline nb::handle intern(const char* name) { return PyUnicode_InternFromString(name); }

/// A function of `treefold._libraries`, found on first use. A local static with a guard would not
/// do: importing may release the GIL to a thread that then waits on the guard.
class LibraryHelper {
 public:
  constexpr explicit LibraryHelper(const char* name) : name_(name) {}

  template <typename... Arguments>
  nb::object operator()(const Arguments&... arguments) {
    return in_python([&] {
      if (function_ == nullptr) {
        function_ = nb::getattr(nb::module_::import_("treefold._libraries"), name_).release().ptr();
      }
      return nb::handle(function_)(arguments...);
    });
  }

 private:
  const char* name_;
  PyObject* function_ = nullptr;
};

}  // namespace treefold::python
