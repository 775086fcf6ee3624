// Every reduction goes through `run`; treefold/_reductions.py declares their signatures.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bitset>

#include "arguments.hpp"
#include "treefold/error.hpp"
#include "treefold/plan.hpp"
#include "treefold/reduce.hpp"
#include "treefold/tables.hpp"

namespace treefold::python {
namespace {

using nb::literals::operator""_a;

/// Matches the arguments of a call to the parameters of a function, as Python would.
class Signature {
 public:
  /// `positional` names the input, and then as many of `OpInfo::parameters` as may be given by
  /// position. A function may have its own name for one, as `dot` has `y` for `other`.
  Signature(std::string_view op, std::vector<std::string> positional)
      : op_(op_info(parse_reduction(op))), name_(nb::cast(op)), names_(std::move(positional)) {
    if (std::ssize(names_) <= op_.required || names_.size() > 1 + op_.parameters.size()) {
      refuse("is declared with other parameters than the table of ops gives it");
    }
  }

  Reduction op() const { return op_.id; }
  nb::handle name() const { return name_; }

  nb::handle input(const nb::tuple& arguments, const nb::dict& keywords) const {
    if (!arguments.empty()) return arguments[0];
    PyObject* given = PyDict_GetItemString(keywords.ptr(), names_[0].c_str());
    if (given == nullptr) refuse_missing(0);
    return given;
  }

  /// Calls `visit(option, value)` for each argument but the input.
  template <typename Visit>
  void for_each_argument(const nb::tuple& arguments, const nb::dict& keywords, Visit visit) const {
    if (arguments.size() > names_.size()) {
      refuse("takes at most " + std::to_string(names_.size()) + " positional arguments, but " +
             std::to_string(arguments.size()) + " were given");
    }
    std::bitset<64> given;
    const auto set = [&](std::size_t position, nb::handle value) {
      if (given[position]) refuse("got multiple values for argument '" + names_[position] + "'");
      given[position] = true;
      if (position == 0) return;
      if (value.is_none() && std::cmp_less_equal(position, op_.required)) {
        refuse("needs a value for '" + names_[position] + "', not NoneType");
      }
      visit(op_.parameters[position - 1], value);
    };
    for (std::size_t i = 0; i < arguments.size(); ++i) set(i, arguments[i]);
    for (const auto [key, value] : keywords) {
      const std::string_view name = to_text("a keyword", key);
      if (const auto found = std::ranges::find(names_, name); found != names_.end()) {
        set(found - names_.begin(), value);
      } else if (!value.is_none() && is_renamed(name)) {
        refuse_keyword(op_.name, name);
      } else {
        visit(name, value);
      }
    }
    for (int i = 0; i <= op_.required; ++i) {
      if (!given[i]) refuse_missing(i);
    }
  }

 private:
  /// Whether an option that is not among `names_` is positional all the same.
  bool is_renamed(std::string_view option) const {
    const auto positional = std::span(op_.parameters).first(names_.size() - 1);
    return std::ranges::find(positional, option) != positional.end();
  }

  [[noreturn]] void refuse(const std::string& complaint) const {
    throw Error(ErrorKind::InvalidType, std::string(op_.name) + "() " + complaint);
  }
  [[noreturn]] void refuse_missing(int position) const {
    refuse("is missing its argument '" + names_[position] + "'");
  }

  const OpInfo& op_;
  nb::object name_;
  std::vector<std::string> names_;
};

Any hand_over(nb::handle library, const Signature& signature, const nb::tuple& arguments,
              const nb::dict& keywords) {
  const nb::dict options;
  signature.for_each_argument(arguments, keywords, [&](std::string_view name, nb::handle value) {
    options[nb::cast(name)] = value;
  });
  const nb::handle input = signature.input(arguments, keywords);
  return in_python([&] { return library.attr("take_over")(signature.name(), input, options); });
}

Any run(const Signature& signature, const nb::tuple& arguments, const nb::dict& keywords) {
  CallArguments call(signature.op(), signature.input(arguments, keywords), Access::Offer,
                     signature.name());
  if (!call.taker()) {
    signature.for_each_argument(arguments, keywords, [&](std::string_view name, nb::handle value) {
      call.set(name, value);
    });
  }
  if (const nb::handle library = call.taker()) {
    return hand_over(library, signature, arguments, keywords);
  }

  Lender lender(call.x.destination());
  const auto work = [&] {
    return reduce(signature.op(), call.x.view(), call.options, lender.allocator());
  };
  const std::vector<Tensor> results = call.is_brief() ? work() : without_gil(work);
  return call.finish(results);
}

Explanation explain(nb::handle name, nb::handle x, nb::handle axis, const nb::dict& keywords) {
  const Reduction op = parse_reduction(to_text("op", name));
  const CallArguments call(op, x, axis, keywords);
  return without_gil([&] { return prepare(op, call.x.view(), call.options).explain(); });
}

std::string describe(const Explanation& plan) {
  std::string text = "layout:    " + plan.layout_class + ", " + plan.layout +
                     "\nstrategy:  " + std::string(to_string(plan.strategy)) +
                     "\nschedule:  " + plan.schedule + " (" + plan.origin + ")" +
                     "\nlaunches:  " + std::to_string(plan.launches) +
                     "\nworkspace: " + std::to_string(plan.workspace_bytes) + " bytes";
  for (const std::string& note : plan.notes) text += "\nnote:      " + note;
  return text;
}

}  // namespace

void bind_calls(nb::module_ module);

void bind_reductions(nb::module_ module) {
  bind_calls(module);
  nb::class_<Explanation>(module, "Explanation",
                          "How a call would run. Its wording may change between releases.")
      .def_ro("layout_class", &Explanation::layout_class)
      .def_ro("layout", &Explanation::layout, "Lengths and strides after merging axes.")
      .def_ro("strategy", &Explanation::strategy)
      .def_ro("schedule", &Explanation::schedule, "The schedule's name and knobs.")
      .def_ro("origin", &Explanation::origin, "'default', 'tuned' or 'forced'.")
      .def_ro("notes", &Explanation::notes)
      .def_ro("launches", &Explanation::launches)
      .def_ro("workspace_bytes", &Explanation::workspace_bytes)
      .def_ro("source", &Explanation::source, "The kernel source, or the CPU's tile code.")
      .def("__repr__", describe);
  nb::class_<Signature>(module, "Signature")
      .def(nb::init<std::string_view, std::vector<std::string>>(), "op"_a, "positional"_a);
  module.def("run", run);
  module.def("explain", explain, "op"_a.none(), "x"_a.none(), "axis"_a.none(), "keywords"_a);
}

}  // namespace treefold::python
