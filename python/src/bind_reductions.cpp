// Every reduction goes through `reduce`; treefold/_reductions.py gives them their signatures.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "arguments.hpp"
#include "treefold/plan.hpp"
#include "treefold/reduce.hpp"

namespace treefold::python {
namespace {

using nb::literals::operator""_a;

/// No op has more results than this.
constexpr std::size_t max_results = 2;

nb::object finish(const std::vector<Array>& results) {
  if (results.size() == 1) return results[0].finish();
  return nb::make_tuple(results[0].finish(), results[1].finish());
}

void allocate_results(CallArguments& call, std::span<const TensorSpec> specs) {
  call.out.reserve(specs.size());
  for (const TensorSpec& spec : specs) call.out.push_back(call.x.empty(spec));
}

/// Whether a call ends in about the time that it takes to hand the GIL over and get it back.
bool is_brief(const CallArguments& call) {
  constexpr std::int64_t most_elements = 1024;
  const auto is_small = [](const Array& array) {
    return array.view().device.kind == DeviceKind::Cpu && array.view().size() <= most_elements;
  };
  return is_small(call.x) && std::ranges::all_of(call.operands, is_small);
}

/// Runs a call where its arrays are, with results and workspace from their library.
void run_directly(Reduction op, CallArguments& call) {
  const ReduceOptions& options = call.options;
  const auto outside_python = [brief = is_brief(call)](const auto& work) {
    return brief ? work() : without_gil(work);
  };
  const Plan plan = outside_python([&] { return prepare(op, call.x.view(), options); });
  if (call.out.empty()) allocate_results(call, plan.results());
  const Array workspace = call.x.scratch(plan.workspace_bytes());

  const std::array operands{&options.where, &options.other, &options.ids, &options.weight,
                            &options.bias};
  std::array<const void*, 1 + operands.size()> inputs{call.x.view().data};
  std::size_t input_count = 1;
  for (const auto* operand : operands) {
    if (operand->has_value()) inputs[input_count++] = (*operand)->data;
  }
  std::array<void*, max_results> results{};
  for (std::size_t i = 0; i < call.out.size(); ++i) results[i] = call.out[i].view().data;
  outside_python([&] {
    plan.run(std::span(inputs).first(input_count), std::span(results).first(call.out.size()),
             workspace.view().data, options.stream);
  });
}

/// Runs a call that needs copies: to and from another device, or of inputs that it overwrites.
void run_with_copies(Reduction op, CallArguments& call) {
  if (call.out.empty()) {
    allocate_results(call, infer_results(op, call.x.view(), call.options));
    for (const Array& result : call.out) call.options.out.push_back(result.view());
  }
  without_gil([&] { reduce(op, call.x.view(), call.options); });
}

Dims every_axis(const CallArguments& call) {
  const auto& other = call.options.other;
  Dims axes = Dims::filled(std::max(call.x.view().rank(), other ? other->rank() : 0), 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

nb::object run(std::string_view name, nb::handle x, nb::handle axis, const nb::dict& keywords) {
  const Reduction op = parse_reduction(name);
  CallArguments call(op, x, axis, keywords);
  // In Python `None` always means every axis, while these ops default to the last.
  if (axis.is_none() && op >= Reduction::TopK) call.options.axes = every_axis(call);
  (needs_copies(call.x.view(), call.options) ? run_with_copies : run_directly)(op, call);
  return finish(call.out);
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

void bind_reductions(nb::module_ module) {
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
      .def_ro("source", &Explanation::source, "The kernel source, or the CPU's tile program.")
      .def("__repr__", describe);
  module.def("reduce", run, "op"_a, "x"_a.none(), "axis"_a.none(), "keywords"_a);
  module.def("explain", explain, "op"_a.none(), "x"_a.none(), "axis"_a.none(), "keywords"_a);
}

}  // namespace treefold::python
