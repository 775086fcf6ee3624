// Partial states.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arguments.hpp"
#include "treefold/partial.hpp"

namespace treefold::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

/// Each use of a state is queued on the stream that is current then, like any other call.
struct State {
  Partial partial;
  Destination destination;
};

State make(nb::handle name, nb::handle piece, nb::handle axis, std::int64_t offset,
           nb::handle shift, const nb::dict& keywords) {
  const Reduction op = parse_reduction(to_text("op", name));
  const CallArguments call(op, piece, axis, keywords);
  const auto peak = shift.is_none() ? std::nullopt : std::optional(call.x.operand(shift));
  const auto peak_view = peak ? std::optional(peak->view()) : std::nullopt;
  const Partial state =
      without_gil([&] { return partial(op, call.x.view(), offset, call.options, peak_view); });
  call.x.destination().hand_back();
  return {state, call.x.destination()};
}

State join(const std::vector<const State*>& states) {
  std::vector<Partial> partials;
  partials.reserve(states.size());
  for (const State* state : states) {
    if (state == nullptr) throw nb::type_error("merge: expected partial states, but got None");
    partials.push_back(state->partial);
  }
  // With no states, `merge` throws.
  const Destination destination =
      states.empty() ? Destination{} : states.front()->destination.now();
  return {without_gil([&] { return merge(partials, destination.stream); }), destination};
}

Any finalize(const State& state, std::optional<std::int64_t> length) {
  const Destination destination = state.destination.now();
  return destination.wrap(
      without_gil([&] { return state.partial.finalize(length, destination.stream); }));
}

nb::bytes to_bytes(const State& state) {
  const Stream stream = state.destination.now().stream;
  const std::vector<std::byte> bytes = without_gil([&] { return state.partial.to_bytes(stream); });
  return nb::bytes(bytes.data(), bytes.size());
}

State from_bytes(nb::handle data, nb::handle like) {
  const auto bytes = nb::steal<nb::bytes>(PyBytes_FromObject(data.ptr()));
  if (!bytes.is_valid()) nb::raise_python_error();
  const std::span view(static_cast<const std::byte*>(bytes.data()), bytes.size());
  const Array model(like.is_none() ? nb::handle(bytes) : like);
  return {
      without_gil([&] { return Partial::from_bytes(view, model.view().device, model.stream()); }),
      model.destination()};
}

}  // namespace

void bind_partial(nb::module_ module) {
  nb::class_<State>(
      module, "Partial",
      "The unrounded state of a reduction over a range of the outermost reduced "
      "axis, or of an exact sum over any elements. It never changes, and can be pickled.")
      .def_prop_ro("op", [](const State& state) { return to_string(state.partial.op()); })
      .def_prop_ro("exact", [](const State& state) { return state.partial.is_exact(); })
      .def_prop_ro("offset", [](const State& state) { return state.partial.offset(); })
      .def_prop_ro("length", [](const State& state) { return state.partial.length(); })
      .def(
          "finalize", finalize, "length"_a = nb::none(),
          "The result for the whole tensor. The range must start at 0, and have `length` if given.")
      .def("to_bytes", to_bytes, "A versioned and checksummed form, the same from every device.")
      .def_static("from_bytes", from_bytes, "data"_a, "like"_a = nb::none(),
                  "Reads `to_bytes`. Results are NumPy's, or of the library and device of `like`.")
      .def("__getstate__", to_bytes)
      .def("__setstate__",
           [](State& state, const nb::bytes& data) {
             new (&state) State(from_bytes(data, nb::none()));
           })
      .def("__repr__", [](const State& state) {
        const Partial& partial = state.partial;
        return nb::str(partial.is_exact() ? "Partial({0!r}, exact=True, length={2})"
                                          : "Partial({0!r}, offset={1}, length={2})")
            .format(to_string(partial.op()), partial.offset(), partial.length());
      });
  module.def("partial", make, "op"_a.none(), "piece"_a.none(), "axis"_a.none(), "offset"_a,
             "shift"_a.none(), "keywords"_a);
  module.def("merge", join, "states"_a);
}

}  // namespace treefold::python
