// `Program`, and the plain builder that treefold/_program.py gives operators to.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arguments.hpp"
#include "treefold/error.hpp"
#include "treefold/program_builder.hpp"
#include "treefold/tensor_parallel.hpp"

namespace treefold::python {
namespace {

using nb::literals::operator""_a;

using Outputs = nb::typed<nb::dict, nb::str, Any>;
using Record = nb::typed<nb::dict, nb::str, Any>;
using Spec = nb::typed<nb::tuple, nb::str, nb::typed<nb::tuple, int, nb::ellipsis>>;

/// The arrays of a run. Outputs take the library, device and stream of the program's first input.
class Inputs {
 public:
  Inputs(const Program& program, nb::handle mapping) : first_(first_array(program, dict(mapping))) {
    for (const auto [name, object] : dict(mapping)) {
      if (!nb::isinstance<nb::str>(name)) throw nb::type_error("the names of inputs must be str");
      const Array& array =
          arrays_.emplace_back(object.is(first_object_) ? first_ : first_.operand(object));
      views_.emplace(nb::cast<std::string>(name), array.view());
    }
  }

  const Array& first() const { return first_; }
  const NamedViews& views() const { return views_; }

  Outputs wrap(const Program& program, const NamedTensors& outputs) const {
    nb::dict arrays;
    for (const NamedSpec& output : program.outputs()) {
      arrays[output.name.c_str()] = first_.destination().wrap(outputs.at(output.name));
    }
    return arrays;
  }

 private:
  static nb::dict dict(nb::handle mapping) {
    if (nb::isinstance<nb::dict>(mapping)) return nb::borrow<nb::dict>(mapping);
    if (!nb::hasattr(mapping, "keys")) {
      throw Error(ErrorKind::InvalidType,
                  "inputs must map names to arrays, but are a " + name_of_type(mapping));
    }
    return nb::borrow<nb::dict>(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(mapping));
  }

  Array first_array(const Program& program, const nb::dict& given) {
    if (!program.inputs().empty() && given.contains(program.inputs()[0].name.c_str())) {
      first_object_ = given[program.inputs()[0].name.c_str()];
    } else {
      first_object_ = given.size() > 0 ? nb::borrow((*given.begin()).second) : nb::float_(0.0);
    }
    return Array(first_object_);
  }

  nb::object first_object_;
  Array first_;
  std::vector<Array> arrays_;
  NamedViews views_;
};

ProgramOptions to_options(const nb::kwargs& keywords, Stream stream) {
  ProgramOptions options{.stream = stream};
  for (const auto [key, value] : keywords) {
    const std::string_view name = to_text("a keyword", key);
    if (name == "fuse") {
      read_field(name, value, options.fuse);
    } else if (!set_execution_option(options, name, value)) {
      throw Error(ErrorKind::InvalidType, "a program's run has no keyword '" + std::string(name) +
                                              "'; see its help for those that it has");
    }
  }
  return options;
}

Outputs run_program(const Program& program, nb::handle mapping, const nb::kwargs& keywords) {
  const Inputs inputs(program, mapping);
  const ProgramOptions options = to_options(keywords, inputs.first().stream());
  Lender lender(inputs.first().destination());
  return inputs.wrap(program, without_gil([&] {
                       return program.run(inputs.views(), options, lender.allocator());
                     }));
}

Outputs on_chips(const Program& program, nb::handle mapping, nb::handle where,
                 const nb::kwargs& keywords) {
  const Inputs inputs(program, mapping);
  const ProgramOptions options = to_options(keywords, inputs.first().stream());
  std::vector<Device> devices;
  if (nb::isinstance<nb::list>(where) || nb::isinstance<nb::tuple>(where)) {
    for (const nb::handle device : where) devices.push_back(to_device(device));
  } else {
    devices = {where.is_none() ? inputs.first().view().device : to_device(where)};
  }
  return inputs.wrap(program, without_gil([&] {
                       return run_on_chips(program, inputs.views(), devices, options);
                     }));
}

Outputs as_rank(const Program& program, nb::handle mapping, nb::handle wrapper,
                const nb::kwargs& keywords) {
  Group* group = nullptr;
  if (!nb::try_cast(nb::getattr(wrapper, "_native", wrapper), group) || group == nullptr) {
    throw Error(ErrorKind::InvalidType,
                "`group` must be a treefold.Group, not " + name_of_type(wrapper));
  }
  const std::uint64_t calls = group->calls();
  try {
    const Inputs inputs(program, mapping);
    const ProgramOptions options = to_options(keywords, inputs.first().stream());
    return inputs.wrap(program, without_gil([&] {
                         return run_as_rank(program, inputs.views(), *group, options);
                       }));
  } catch (const std::exception&) {
    if (group->calls() == calls) without_gil([&] { group->refuse(); });
    throw;
  }
}

Spec to_pair(const TensorSpec& spec) {
  return nb::make_tuple(to_string(spec.dtype), to_tuple(spec.shape));
}

nb::typed<nb::dict, nb::str, Spec> to_dict(std::span<const NamedSpec> tensors) {
  nb::dict specs;
  for (const auto& [name, spec] : tensors) specs[name.c_str()] = to_pair(spec);
  return specs;
}

/// A dict with the given keyword arguments.
template <typename... Fields>
Record record(Fields&&... fields) {
  const nb::handle dict(reinterpret_cast<PyObject*>(&PyDict_Type));
  return nb::borrow<nb::dict>(dict(std::forward<Fields>(fields)...));
}

Record explain_program(const Program& program, bool fuse) {
  const ProgramExplanation plan = without_gil([&] { return program.explain(fuse); });
  nb::list kernels;
  for (const ProgramKernel& k : plan.kernels) {
    kernels.append(record("kind"_a = k.kind, "chip"_a = k.chip, "statements"_a = k.statements,
                          "reads"_a = k.reads, "writes"_a = k.writes, "bytes"_a = k.bytes));
  }
  return record("kernels"_a = kernels, "intermediate_bytes"_a = plan.intermediate_bytes);
}

Record manifest(const Program& program) {
  const Manifest found = manifest_of(program);
  nb::dict chip_of;
  for (const auto& [name, chip] : found.chip_of) chip_of[name.c_str()] = chip;
  nb::list slices;
  for (const InputSlice& s : found.slices) {
    slices.append(record("name"_a = s.name, "chip"_a = s.chip, "tensor"_a = s.tensor,
                         "axis"_a = s.axis, "start"_a = s.start, "length"_a = s.length));
  }
  nb::list collectives;
  for (const ir::TpCollective& c : found.collectives) {
    collectives.append(record("out"_a = c.out, "partials"_a = c.partials, "folds"_a = c.folds));
  }
  return record("chips"_a = found.chips, "chip_of"_a = chip_of, "slices"_a = slices,
                "collectives"_a = collectives);
}

/// Comments that came as bytes need not be UTF-8.
nb::str text_of(const Program& program) {
  const std::string text = to_string(program);
  return nb::str(nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace"));
}

/// The signature of a method that runs a program. `parameters` follow its inputs.
std::string run_signature(const std::string& name, const std::string& parameters,
                          std::string_view except = {}) {
  return "def " + name + "(self, inputs: collections.abc.Mapping[str, typing.Any], " + parameters +
         "*, fuse: bool = True, " + signature_of(execution_keywords(), except) +
         ") -> dict[str, typing.Any]";
}

void bind_program(nb::module_ module) {
  const auto parse = [](std::string_view text) {
    return without_gil([&] { return Program::parse(text); });
  };
  nb::class_<Program>(module, "Program", "A checked list of named statements. It never changes.")
      .def_static("parse", parse, "text"_a, "Raises, with the line and column, at a mistake.")
      .def_static(
          "parse", [parse](const nb::bytes& text) { return parse({text.c_str(), text.size()}); },
          "text"_a)
      .def("__str__", text_of)
      .def("__repr__",
           [](const Program& self) {
             return nb::str("<Program from {} to {}>")
                 .format(nb::list(to_dict(self.inputs())), nb::list(to_dict(self.outputs())));
           })
      .def("__getstate__", text_of)
      .def("__setstate__",
           [parse](Program& self, std::string_view text) { new (&self) Program(parse(text)); })
      .def_prop_ro(
          "inputs", [](const Program& self) { return to_dict(self.inputs()); },
          "The type and shape of each input, by name.")
      .def_prop_ro(
          "outputs", [](const Program& self) { return to_dict(self.outputs()); },
          "The type and shape of each output, by name.")
      .def("run", run_program, "inputs"_a, "options"_a, nb::sig(run_signature("run", "").c_str()),
           "Runs on one device, and returns the outputs by name.")
      .def("run_on_chips", on_chips, "inputs"_a, "devices"_a = nb::none(), "options"_a,
           nb::sig(run_signature("run_on_chips", "devices: typing.Any = None, ", "device").c_str()),
           "Runs each chip on a thread of its own. `devices` is one device, or a list by chip.")
      .def("run_as_rank", as_rank, "inputs"_a, "group"_a, "options"_a,
           nb::sig(run_signature("run_as_rank", "group: typing.Any, ").c_str()),
           "Runs the chip `group.rank`. A slice may be given by its own name instead of the whole.")
      .def("explain", explain_program, "fuse"_a = true,
           "The kernels, and the bytes that each moves.")
      .def("ops", &Program::ops,
           "The reductions and all-reduces that have a form in `treefold.ir`.")
      .def("to_graphviz", to_graphviz, "fuse"_a = true, "A picture of the kernels and chips.")
      .def("manifest", manifest, "The chips, the slices that they load and the collectives.")
      .def("chip_program", chip_program, "chip"_a, "The program that one chip runs.")
      .def(
          "split",
          [](const Program& self, int chips, std::string_view order) {
            return split_program(self, chips, parse_fold_order(order));
          },
          "chips"_a, "order"_a = "tree", "The program with its matmuls cut over `chips`.");
}

bool takes_dtype(std::string_view keyword) {
  bool found = false;
  const ReduceOptions options;
  for_each_option(options, [&]<typename Field>(const OptionInfo& option, const Field& /*field*/) {
    found |= std::is_same_v<Field, std::optional<DType>> && option.program_name == keyword;
  });
  return found;
}

ExprArgument to_argument(nb::handle value, std::string keyword) {
  const auto argument = [&](auto given) {
    return ExprArgument{std::move(given), std::move(keyword)};
  };
  if (takes_dtype(keyword)) return argument(to_dtype(value));
  if (nb::isinstance<Expr>(value)) return argument(nb::cast<Expr>(value));
  if (nb::isinstance<nb::bool_>(value)) return argument(nb::cast<bool>(value));
  if (nb::isinstance<nb::str>(value)) return argument(nb::cast<std::string>(value));
  if (nb::isinstance<nb::float_>(value)) return argument(nb::cast<double>(value));
  if (!nb::isinstance<nb::int_>(value)) return argument(to_dims(value));
  if (std::int64_t number = 0; nb::try_cast(value, number)) return argument(number);
  if (std::uint64_t number = 0; nb::try_cast(value, number)) return argument(number);
  return argument(static_cast<double>(nb::float_(value)));
}

std::vector<Expr> call(ProgramBuilder& builder, std::string_view function,
                       const nb::list& positional, const nb::dict& keywords) {
  std::vector<ExprArgument> arguments;
  for (const nb::handle value : positional) arguments.push_back(to_argument(value, {}));
  for (const auto [key, value] : keywords) {
    arguments.push_back(to_argument(value, nb::cast<std::string>(key)));
  }
  return builder.call(function, arguments);
}

}  // namespace

void bind_programs(nb::module_ module) {
  bind_program(module);
  nb::class_<Expr>(module, "Value")
      .def("spec", [](const Expr& self) { return to_pair(self.spec()); })
      .def("named", &Expr::named);
  nb::class_<ProgramBuilder>(module, "Builder")
      .def(nb::init<>())
      .def(nb::init<int>())
      .def("on", &ProgramBuilder::on, "chip"_a.none())
      .def("input",
           [](ProgramBuilder& self, std::string name, nb::handle dtype, nb::handle shape) {
             return self.input(std::move(name), {to_dtype(dtype), to_dims(shape)});
           })
      .def("output", &ProgramBuilder::output)
      .def("call", call)
      .def("build", &ProgramBuilder::build);
}

}  // namespace treefold::python
