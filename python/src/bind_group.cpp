// The native side of `treefold.Group`.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "arguments.hpp"
#include "python_transport.hpp"
#include "treefold/error.hpp"
#include "treefold/group.hpp"

namespace treefold::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)
using Seconds = std::chrono::duration<double>;

// ---- Making groups ----

/// Lets Ctrl-C end a wait. Only the main thread handles signals, so no other takes the GIL.
GroupOptions interruptible(double timeout) {
  const nb::object main_thread = nb::module_::import_("threading").attr("main_thread")();
  const auto check_signals = [main = nb::cast<std::uint64_t>(main_thread.attr("ident"))] {
    if (PyThread_get_thread_ident() != main) return;
    with_gil([] {
      if (PyErr_CheckSignals() != 0) nb::raise_python_error();
    });
  };
  return {.timeout = Seconds(timeout), .on_wait = check_signals};
}

std::vector<Group> threads(const std::vector<nb::object>& names, double timeout) {
  std::vector<Device> devices(names.size());
  std::ranges::transform(names, devices.begin(), to_device);
  const GroupOptions options = interruptible(timeout);
  return without_gil([&] { return Group::threads(devices, options); });
}

Group from_transport(nb::object object, double timeout, bool shared_memory) {
  auto transport = std::make_unique<PythonTransport>(std::move(object));
  const GroupOptions options{.timeout = Seconds(timeout), .shared_memory = shared_memory};
  return without_gil([&] { return Group::from_transport(std::move(transport), options); });
}

nb::bytes nccl_id() {
  const NcclId id = without_gil(&Group::nccl_id);
  return nb::bytes(id.data(), id.size());
}

Group from_nccl(const nb::bytes& bytes, int rank, int size, nb::handle name, double timeout,
                bool check) {
  NcclId id{};
  if (bytes.size() != id.size()) throw nb::value_error("the id must come from Group.nccl_id()");
  std::memcpy(id.data(), bytes.data(), id.size());
  const Device device = to_device(name);
  GroupOptions options = interruptible(timeout);
  options.check = check;
  return without_gil([&] { return Group::from_nccl(id, rank, size, device, options); });
}

// ---- Arguments ----

Accumulator to_accumulator(nb::handle value, std::span<const TensorView> tensors) {
  if (value.is_none()) return Accumulator::Wide;
  if (nb::isinstance<nb::str>(value)) {
    for (const Accumulator named : {Accumulator::Wide, Accumulator::Own}) {
      if (nb::cast<std::string_view>(value) == to_string(named)) return named;
    }
  }
  const DType type = to_dtype(value);
  const auto is_own = [&](const TensorView& x) { return x.dtype == type; };
  const auto fits = [](const TensorView& x) { return is_float(x.dtype) && size_of(x.dtype) <= 4; };
  if (type == DType::Float32 && std::ranges::all_of(tensors, fits)) return Accumulator::Wide;
  if (type == DType::Float64) return Accumulator::Float64;
  if (std::ranges::all_of(tensors, is_own)) return Accumulator::Own;
  throw Error(ErrorKind::InvalidType, "cannot accumulate in " + std::string(to_string(type)) +
                                          "; use None, \"own\", float64 or the input's dtype");
}

/// `how` is a `treefold._group.How`.
CollectiveOptions to_options(const nb::tuple& how, std::span<const TensorView> tensors,
                             Stream stream) {
  if (!nb::isinstance<nb::int_>(how[4])) throw nb::type_error("numerics must be an integer");
  const nb::object op = how[0];
  return {.op = nb::isinstance<ir::ReduceOperation>(op)
                    ? to_reduction(nb::cast<ir::ReduceOperation>(op))
                    : parse_reduction(to_text("op", op)),
          .order = parse_fold_order(to_text("order", how[1])),
          .accumulator = to_accumulator(how[2], tensors),
          .algorithm = parse_algorithm(to_text("algorithm", how[3])),
          .stream = stream,
          .numerics = nb::cast<int>(how[4])};
}

Array result_for(const Array& x, nb::handle out, const Dims& shape) {
  return out.is_none() ? x.empty({x.view().dtype, shape}) : x.operand(out, Access::Write);
}

// ---- Collectives ----

nb::list all_reduce(Group& group, const nb::list& inputs, const nb::list& given,
                    const nb::tuple& how) {
  std::vector<Array> arrays;
  std::vector<Array> results;
  std::vector<TensorView> xs;
  std::vector<TensorView> outs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    arrays.push_back(i == 0 ? Array(inputs[i]) : arrays.front().operand(inputs[i]));
    results.push_back(result_for(arrays.back(), given[i], arrays.back().view().shape));
    xs.push_back(arrays.back().view());
    outs.push_back(results.back().view());
  }
  const auto options = to_options(how, xs, arrays.empty() ? Stream{} : arrays.front().stream());
  without_gil([&] { group.all_reduce(xs, outs, options); });
  nb::list finished;
  for (const Array& result : results) finished.append(result.finish());
  return finished;
}

nb::object run(Group& group, const ir::AllReduceOpIr& op, nb::handle input, nb::handle given,
               const nb::tuple& how) {
  const Array x(input);
  const Array out = result_for(x, given, x.view().shape);
  const CollectiveOptions options = to_options(how, {&x.view(), 1}, x.stream());
  without_gil([&] { group.all_reduce(op, x.view(), out.view(), options); });
  return out.finish();
}

nb::object reduce_scatter(Group& group, nb::handle input, nb::handle given, const nb::tuple& how) {
  const Array x(input);
  // A first axis that does not divide is refused by the group, so that every rank hears of it.
  Dims shape = x.view().shape;
  if (!shape.empty()) shape[0] /= group.size();
  const Array out = result_for(x, given, shape);
  const CollectiveOptions options = to_options(how, {&x.view(), 1}, x.stream());
  without_gil([&] { group.reduce_scatter(x.view(), out.view(), options); });
  return out.finish();
}

nb::object all_gather(Group& group, nb::handle input, nb::handle given) {
  const Array x(input);
  Dims shape = x.view().shape.empty() ? Dims{1} : x.view().shape;
  shape[0] *= group.size();
  const Array out = result_for(x, given, shape);
  without_gil([&] { group.all_gather(x.view(), out.view(), x.stream()); });
  return out.finish();
}

nb::object reduce_sharded(Group& group, nb::handle name, nb::handle shard, nb::handle axis,
                          const nb::dict& keywords) {
  const Reduction op = parse_reduction(to_text("op", name));
  const CallArguments call(op, shard, axis, keywords);
  return call.finish(
      without_gil([&] { return group.reduce_sharded(op, call.x.view(), call.options); }));
}

nb::list sharded_gradients(Group& group, nb::handle name, nb::handle shard,
                           const nb::dict& keywords, const nb::tuple& incoming,
                           const std::vector<std::string_view>& wrt) {
  const Reduction op = parse_reduction(to_text("op", name));
  CallArguments call(op, shard, Py_Ellipsis, keywords);
  const Backward backward{.incoming = call.views_of(incoming), .wrt = wrt};
  nb::list gradients;
  for (const Tensor& gradient : without_gil(
           [&] { return group.sharded_gradients(op, call.x.view(), call.options, backward); })) {
    gradients.append(call.x.destination().wrap(gradient));
  }
  return gradients;
}

std::vector<ir::DeviceIdIr> device_ids(const Group& group) {
  return {group.device_ids().begin(), group.device_ids().end()};
}

}  // namespace

void bind_group(nb::module_ module) {
  nb::class_<Group>(module, "NativeGroup")
      .def_prop_ro("rank", &Group::rank)
      .def_prop_ro("size", &Group::size)
      .def_prop_ro("device", [](const Group& group) { return to_string(group.device()); })
      .def_prop_ro("transport", &Group::transport)
      .def_prop_ro("device_ids", device_ids)
      .def_prop_ro("calls", &Group::calls)
      .def("abort", &Group::abort)
      .def("refuse", [](Group& group) { without_gil([&] { group.refuse(); }); })
      .def("all_reduce", all_reduce, "xs"_a, "outs"_a, "how"_a)
      .def("run", run, "op"_a, "x"_a.none(), "out"_a.none(), "how"_a)
      .def("reduce_scatter", reduce_scatter, "x"_a.none(), "out"_a.none(), "how"_a)
      .def("all_gather", all_gather, "x"_a.none(), "out"_a.none())
      .def("sharded_gradients", sharded_gradients, "op"_a, "shard"_a, "keywords"_a, "incoming"_a,
           "wrt"_a)
      .def("reduce_sharded", reduce_sharded, "op"_a.none(), "shard"_a.none(), "axis"_a.none(),
           "keywords"_a);
  module.def("threads", threads, "devices"_a, "timeout"_a);
  module.def("from_transport", from_transport, "transport"_a, "timeout"_a, "shared_memory"_a);
  module.def("nccl_id", nccl_id);
  module.def("from_nccl", from_nccl, "id"_a, "rank"_a, "size"_a, "device"_a, "timeout"_a,
             "check"_a);
}

}  // namespace treefold::python
