// The tables of ops and options, for the parts of the package that derive from them.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arguments.hpp"
#include "treefold/gradient.hpp"
#include "treefold/tables.hpp"

namespace treefold::python {
namespace {

std::vector<OpInfo> ops() {
  std::vector<OpInfo> rows;
  for (const Reduction op : all_ops()) rows.push_back(op_info(op));
  return rows;
}

}  // namespace

void bind_tables(nb::module_ module) {
  nb::class_<Keyword>(module, "Option", "A keyword of the reductions.")
      .def_prop_ro("name", [](const Keyword& self) { return self.option.name; })
      .def_prop_ro("program_name", [](const Keyword& self) { return self.option.program_name; })
      .def_prop_ro("help", [](const Keyword& self) { return self.option.help; })
      .def_ro("default", &Keyword::default_value)
      .def_ro("kind", &Keyword::kind)
      .def_prop_ro("per_result", [](const Keyword& self) { return self.option.per_result; })
      .def_prop_ro("is_factor",
                   [](const Keyword& self) {
                     return self.kind == "tensor" &&
                            self.option.elements == OptionElements::AsInput;
                   })
      .def_prop_ro("may_be_float", [](const Keyword& self) {
        const OptionElements elements = self.option.elements;
        return elements != OptionElements::Bools && elements != OptionElements::Integers;
      });

  nb::class_<GradientInfo>(module, "Gradient", "What an op's backward pass reads.")
      .def_ro("reads_input", &GradientInfo::reads_input)
      .def_ro("reads_results", &GradientInfo::reads_results)
      .def_prop_ro("forward", [](const GradientInfo& self) { return to_string(self.forward); });

  nb::class_<OpInfo>(module, "Op", "A reduction.")
      .def_ro("name", &OpInfo::name)
      .def_ro("parameters", &OpInfo::parameters, "The options that follow the input, in order.")
      .def_ro("required", &OpInfo::required, "How many of those have no default.")
      .def_ro("results", &OpInfo::results)
      .def_prop_ro("defaults_to_last_axis",
                   [](const OpInfo& op) { return op.default_axes == DefaultAxes::Last; })
      .def_prop_ro("keeps_shape",
                   [](const OpInfo& op) { return op.result_shape == ResultShape::OfInput; })
      .def_prop_ro("has_own_shape",
                   [](const OpInfo& op) { return op.result_shape == ResultShape::Own; })
      .def_prop_ro("gradient", [](const OpInfo& op) { return gradient_info(op.id); })
      .def("takes",
           [](const OpInfo& op, const Keyword& keyword) { return op.takes(keyword.option); });

  module.def("ops", ops);
  module.def("options", reduction_keywords);
}

}  // namespace treefold::python
