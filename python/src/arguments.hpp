// Python values as Treefold's. Each conversion throws an error that names what it got.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "array.hpp"
#include "treefold/options.hpp"

namespace treefold::python {

/// The UTF-8 of a `str`, for as long as that lives. `name` is what an error calls it.
std::string_view to_text(std::string_view name, nb::handle value);

/// A name, a dtype of any array library, or `bool`, `int` or `float`.
DType to_dtype(nb::handle value);

/// A name such as "cuda:1", a `torch.device` or a `DeviceInfo`.
Device to_device(nb::handle value);

/// A `ReduceStrategy` or its name.
ReduceStrategy to_strategy(nb::handle value);

/// "off", "cached" or "on".
TuneMode to_tune_mode(nb::handle value);

/// `None`, an integer or a sequence of integers.
Axes to_axes(nb::handle value);

Dims to_dims(nb::handle sequence);
nb::tuple to_tuple(const Dims& dims);

/// "torch.Tensor", for messages.
std::string name_of_type(nb::handle value);

/// A function of `treefold._libraries`, found on first use. A local static with a guard would not
/// do: importing may release the GIL to a thread that then waits on the guard.
class LibraryHelper {
 public:
  constexpr explicit LibraryHelper(const char* name) : name_(name) {}

  template <typename Argument>
  nb::object operator()(const Argument& argument) {
    if (function_ == nullptr) {
      function_ = nb::getattr(nb::module_::import_("treefold._libraries"), name_).release().ptr();
    }
    return nb::handle(function_)(argument);
  }

 private:
  const char* name_;
  PyObject* function_ = nullptr;
};

/// The arguments of a reduction, with the arrays that they view.
struct CallArguments {
  /// `keywords` holds fields of `ReduceOptions` by name; one that is `None` keeps its default.
  CallArguments(Reduction op, nb::handle input, nb::handle axis, const nb::dict& keywords);

  Array x;
  ReduceOptions options;        ///< Its stream is that of `x`.
  std::vector<Array> operands;  ///< Behind `where`, `other`, `ids`, `weight` and `bias`.
  std::vector<Array> out;
};

}  // namespace treefold::python
