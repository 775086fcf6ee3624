// Ops as values: `treefold.ir`.
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "arguments.hpp"
#include "treefold/error.hpp"
#include "treefold/ir.hpp"

namespace treefold::python {
namespace {

using nb::literals::operator""_a;
using namespace ir;  // NOLINT(google-build-using-namespace)

using NextId = std::function<std::uint64_t()>;

NewId ids(const NextId& next) {
  return [&next] { return TensorId{in_python(next)}; };
}

template <typename T>
void add_stored_forms(nb::class_<T>& type) {
  type.def("to_json", ir::to_json<T>)
      .def_static("from_json", ir::from_json<T>, "text"_a)
      .def("to_msgpack",
           [](const T& self) {
             const std::vector<std::uint8_t> bytes = to_msgpack(self);
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def_static(
          "from_msgpack",
          [](const nb::bytes& data) {
            return from_msgpack<T>({static_cast<const std::uint8_t*>(data.data()), data.size()});
          },
          "data"_a);
}

/// An immutable class that compares, hashes, prints, copies and pickles by value.
template <typename T>
nb::class_<T> value_class(nb::module_& module, const char* name, const char* doc) {
  nb::class_<T> type(module, name, doc);
  add_stored_forms(type);
  type.def(
          "__eq__", [](const T& a, const T& b) { return a == b; }, nb::is_operator())
      .def("__hash__", [](const T& self) { return std::hash<T>{}(self); })
      .def("__repr__",
           [name](const T& self) {
             return nb::str("{}.from_json({!r})").format(name, to_json(self));
           })
      .def("__getstate__", ir::to_json<T>)
      .def("__setstate__",
           [](T& self, std::string_view text) { new (&self) T(from_json<T>(text)); });
  return type;
}

template <typename Enum>
void bind_enum(nb::module_& module, const char* name, std::initializer_list<const char*> members) {
  nb::enum_<Enum> type(module, name);
  for (int value = 0; const char* member : members) type.value(member, static_cast<Enum>(value++));
}

void bind_enums(nb::module_& module) {
  bind_enum<TensorStatus>(module, "TensorStatus", {"ReadOnly", "ReadWrite", "NotInit"});
  bind_enum<ReduceOperation>(module, "ReduceOperation", {"Sum", "Mean", "Prod", "Min", "Max"});
  bind_enum<DTypeIr>(module, "DTypeIr",
                     {"F64", "F32", "F16", "BF16", "I8", "I16", "I32", "I64", "U8", "U16", "U32",
                      "U64", "BoolNative", "BoolU8", "BoolU32"});
}

void bind_tensor(nb::module_& module) {
  value_class<TensorIr>(module, "TensorIr", "A tensor that an op reads or creates.")
      .def(
          "__init__",
          [](TensorIr* self, std::uint64_t id, nb::handle shape, TensorStatus status,
             DTypeIr dtype) {
            const Dims lengths = to_dims(shape);
            element_count(lengths);
            new (self) TensorIr{{id}, lengths, status, dtype};
          },
          "id"_a, "shape"_a, "status"_a = TensorStatus::ReadOnly, "dtype"_a = DTypeIr::F32)
      .def_prop_ro("id", [](const TensorIr& self) { return self.id.value; })
      .def_prop_ro("shape", [](const TensorIr& self) { return to_tuple(self.shape); })
      .def_ro("status", &TensorIr::status)
      .def_ro("dtype", &TensorIr::dtype);
}

/// `T::create`, or another of its makers, with Python's integers for ids.
template <typename... Args>
auto maker(auto create) {
  return [create](const TensorIr& input, Args... args, const NextId& new_id) {
    return create(input, std::move(args)..., ids(new_id));
  };
}

void bind_reductions_ir(nb::module_& module) {
  using std::int64_t;
  value_class<UnaryOpIr>(module, "UnaryOpIr", "The fields of an op with one input and one output.")
      .def(nb::init<TensorIr, TensorIr>(), "input"_a, "out"_a)
      .def_static("create", maker<>(UnaryOpIr::create), "input"_a, "new_id"_a)
      .def_ro("input", &UnaryOpIr::input)
      .def_ro("out", &UnaryOpIr::out);

  value_class<ReduceOpIr>(module, "ReduceOpIr", "Reduces a whole tensor. `out` has shape (1,).")
      .def(nb::init<TensorIr, TensorIr>(), "input"_a, "out"_a)
      .def_static("create", maker<>(ReduceOpIr::create), "input"_a, "new_id"_a)
      .def_static("create_bool", maker<DTypeIr>(ReduceOpIr::create_bool), "input"_a, "bool_dtype"_a,
                  "new_id"_a)
      .def("to_unary", [](const ReduceOpIr& self) -> UnaryOpIr { return self; })
      .def_ro("input", &ReduceOpIr::input)
      .def_ro("out", &ReduceOpIr::out);

  value_class<ReduceDimOpIr>(module, "ReduceDimOpIr",
                             "Reduces one axis to `accumulator_len` places: k for top-k, else 1.")
      .def(nb::init<TensorIr, TensorIr, int64_t, int64_t>(), "input"_a, "out"_a, "axis"_a,
           "accumulator_len"_a = 1)
      .def_static("create", maker<int64_t, int64_t>(ReduceDimOpIr::create), "input"_a, "axis"_a,
                  "accumulator_len"_a, "new_id"_a)
      .def_static("create_arg", maker<int64_t, int64_t, DTypeIr>(ReduceDimOpIr::create_arg),
                  "input"_a, "axis"_a, "accumulator_len"_a, "index_dtype"_a, "new_id"_a)
      .def_static("create_bool", maker<int64_t, DTypeIr>(ReduceDimOpIr::create_bool), "input"_a,
                  "axis"_a, "bool_dtype"_a, "new_id"_a)
      .def_ro("input", &ReduceDimOpIr::input)
      .def_ro("out", &ReduceDimOpIr::out)
      .def_ro("axis", &ReduceDimOpIr::axis)
      .def_ro("accumulator_len", &ReduceDimOpIr::accumulator_len);

  using WithIndices = ReduceDimWithIndicesOpIr;
  value_class<WithIndices>(module, "ReduceDimWithIndicesOpIr",
                           "An extremum along one axis, and its index.")
      .def(nb::init<TensorIr, int64_t, TensorIr, TensorIr>(), "tensor"_a, "dim"_a, "out"_a,
           "out_indices"_a)
      .def_static("create", maker<int64_t, DTypeIr>(WithIndices::create), "tensor"_a, "dim"_a,
                  "index_dtype"_a, "new_id"_a)
      .def_ro("tensor", &WithIndices::tensor)
      .def_ro("dim", &WithIndices::dim)
      .def_ro("out", &WithIndices::out)
      .def_ro("out_indices", &WithIndices::out_indices);
}

void bind_collectives_ir(nb::module_& module) {
  using Ids = std::vector<DeviceIdIr>;
  using Names = std::vector<std::string>;
  value_class<DeviceIdIr>(module, "DeviceIdIr", "A device that takes part in an all-reduce.")
      .def(nb::init<std::uint16_t, std::uint32_t>(), "type_id"_a, "index_id"_a)
      .def_ro("type_id", &DeviceIdIr::type_id)
      .def_ro("index_id", &DeviceIdIr::index_id);

  value_class<AllReduceOpIr>(module, "AllReduceOpIr", "One device's part in an all-reduce.")
      .def(nb::init<TensorIr, TensorIr, ReduceOperation, Ids>(), "tensor"_a, "out"_a, "op"_a,
           "device_ids"_a)
      .def_static("create", maker<ReduceOperation, Ids>(AllReduceOpIr::create), "tensor"_a, "op"_a,
                  "device_ids"_a, "new_id"_a)
      .def_ro("tensor", &AllReduceOpIr::tensor)
      .def_ro("out", &AllReduceOpIr::out)
      .def_ro("op", &AllReduceOpIr::op)
      .def_ro("device_ids", &AllReduceOpIr::device_ids);

  value_class<TpCollective>(module, "TpCollective", "A sum across chips, by names in a program.")
      .def(nb::init<std::string, Names, Names>(), "out"_a, "partials"_a, "folds"_a)
      .def_ro("out", &TpCollective::out)
      .def_ro("partials", &TpCollective::partials)
      .def_ro("folds", &TpCollective::folds);
}

Any run_op(const Op& op, nb::handle input, const nb::kwargs& keywords) {
  const Array x(input);
  RunOptions options{.stream = x.stream()};
  for (const auto [key, value] : keywords) {
    const std::string_view name = to_text("a keyword", key);
    if (!set_execution_option(options, name, value)) refuse_keyword("run", name);
  }
  return x.destination().wrap(without_gil([&] { return run(op, x.view(), options); }));
}

void bind_op(nb::module_& module) {
  const std::string run_signature =
      "def run(self, x: typing.Any, *, " + signature_of(execution_keywords()) + ") -> typing.Any";
  const std::string ops_of_signature =
      "def ops_of(op: str, x: typing.Any, axis: typing.Any = ..., *, " +
      signature_of(reduction_keywords()) + ") -> list[treefold._core.ir.Op]";
  value_class<Op>(module, "Op", "Any op. It is checked when it is made or read.")
      .def(
          "__init__",
          [](Op* self, std::string_view kind, Op::Fields fields) {
            new (self) Op(parse_op_kind(kind), std::move(fields));
          },
          "kind"_a, "fields"_a)
      .def_prop_ro(
          "kind", [](const Op& self) { return to_string(self.kind()); }, "Such as 'SumDim'.")
      .def_prop_ro("fields", [](const Op& self) { return self.fields(); })
      .def_prop_ro("input", &Op::input)
      .def_prop_ro("outputs", &Op::outputs)
      .def("run", run_op, "x"_a, "options"_a, nb::sig(run_signature.c_str()),
           "Runs the op on an array of its input's type and shape, and returns its output, or a "
           "pair of them.");

  module.def(
      "ops_of",
      [](std::string_view name, nb::handle x, nb::handle axis, const nb::kwargs& keywords) {
        const Reduction op = parse_reduction(name);
        const CallArguments call(op, x, axis, keywords);
        return ops_of(op, call.x.view(), call.options);
      },
      "op"_a, "x"_a, "axis"_a.none() = nb::ellipsis(), "options"_a,
      nb::sig(ops_of_signature.c_str()),
      "The ops that give the results of a call: two for topk and minmax, otherwise one, and none "
      "if the call has no such form.");
}

}  // namespace

void bind_ir(nb::module_ module) {
  auto strategy = nb::borrow<nb::class_<ReduceStrategy>>(nb::type<ReduceStrategy>());
  add_stored_forms(strategy);
  bind_enums(module);
  bind_tensor(module);
  bind_reductions_ir(module);
  bind_collectives_ir(module);
  bind_op(module);
}

}  // namespace treefold::python
