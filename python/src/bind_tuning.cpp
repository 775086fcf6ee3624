// Tuning: `treefold.tuning`.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <sstream>

#include "arguments.hpp"
#include "treefold/tuning.hpp"

namespace treefold::python {
namespace {

using nb::literals::operator""_a;

/// `ReduceOps`, with the arrays that it views.
struct BoundOps {
  std::shared_ptr<const CallArguments> call;
  ReduceOps ops;
};

struct BoundCandidate {
  std::shared_ptr<const CallArguments> call;
  Autotunable candidate;
  bool is_real = false;
};

void construct(BoundOps* self, std::string_view name, nb::handle x, nb::handle axis,
               const nb::kwargs& keywords) {
  const Reduction op = parse_reduction(name);
  const auto call = std::make_shared<const CallArguments>(op, x, axis, keywords);
  new (self)
      BoundOps{call, without_gil([&] { return ReduceOps(op, call->x.view(), call->options); })};
}

Any run_candidate(const BoundCandidate& self) {
  // Candidates run on the stream that their `ReduceOps` was made on. If the caller has since moved
  // to another, the host puts the two in order.
  const Destination& made = self.call->x.destination();
  const Stream current = made.now().stream;
  const auto wait_if_moved = [&](Stream stream) {
    if (current != made.stream) without_gil([&] { synchronize(made.device, stream); });
  };
  wait_if_moved(current);
  const std::vector<Tensor> results = without_gil(self.candidate.run);
  Any finished = self.is_real ? self.call->finish(results) : Any(nb::none());
  wait_if_moved(made.stream);
  return finished;
}

std::vector<BoundCandidate> autotunables(const BoundOps& self) {
  std::vector<BoundCandidate> bound;
  for (Autotunable& each : without_gil([&] { return self.ops.autotunables(); })) {
    bound.push_back({self.call, std::move(each)});
  }
  return bound;
}

void bind_values(nb::module_ module) {
  nb::class_<TuneKey>(module, "TuneKey", "The calls that share one tuning on a device.")
      .def_ro("op", &TuneKey::op)
      .def_ro("types", &TuneKey::types)
      .def_ro("layout_class", &TuneKey::layout_class)
      .def_ro("alignment", &TuneKey::alignment)
      .def_ro("rows", &TuneKey::rows, "The number of outputs, rounded up to a power of two.")
      .def_ro("length", &TuneKey::length, "The elements in each, rounded likewise.")
      .def(
          "__eq__", [](const TuneKey& a, const TuneKey& b) { return a == b; }, nb::is_operator())
      .def("__hash__", [](const TuneKey& key) { return std::hash<std::string>()(to_string(key)); })
      .def("__repr__", [](const TuneKey& key) { return to_string(key); });

  nb::class_<TuneTrial>(module, "TuneTrial", "How one candidate fared.")
      .def_ro("name", &TuneTrial::name)
      .def_ro("schedule", &TuneTrial::schedule)
      .def_prop_ro("outcome", [](const TuneTrial& trial) { return to_string(trial.outcome); })
      .def_ro("seconds", &TuneTrial::seconds, "The median time, or None if it was not timed.")
      .def("__repr__", [](const TuneTrial& trial) {
        return nb::str("<TuneTrial {}: {}, seconds={}>")
            .format(trial.name, to_string(trial.outcome), trial.seconds);
      });

  nb::class_<TuneReport>(module, "TuneReport", "What a tuning found.")
      .def_ro("key", &TuneReport::key)
      .def_ro("trials", &TuneReport::trials, "One for each candidate.")
      .def_ro("winner", &TuneReport::winner, "An index into `trials`.")
      .def_ro("bytes", &TuneReport::bytes, "What one timed run reads and writes.")
      .def_ro("seconds", &TuneReport::seconds, "How long the tuning took.")
      .def_ro("stored", &TuneReport::stored)
      .def("__repr__", [](const TuneReport& report) {
        return nb::str("<TuneReport {}: {}>").format(report.key, report.trials[report.winner]);
      });

  nb::class_<TuneRecord>(module, "TuneRecord", "A stored winner.")
      .def_ro("device", &TuneRecord::device)
      .def_ro("checksum", &TuneRecord::checksum)
      .def_ro("key", &TuneRecord::key)
      .def_ro("winner", &TuneRecord::winner)
      .def_ro("name", &TuneRecord::name)
      .def_ro("seconds", &TuneRecord::seconds)
      .def_ro("default_seconds", &TuneRecord::default_seconds)
      .def("__repr__", [](const TuneRecord& record) {
        return "<TuneRecord " + record.key + ": " + record.name + ">";
      });
}

void bind_ops(nb::module_ module) {
  nb::class_<BoundCandidate>(module, "Autotunable", "One way to run a reduction.")
      .def_prop_ro("name", [](const BoundCandidate& self) { return self.candidate.name; })
      .def_prop_ro("schedule", [](const BoundCandidate& self) { return self.candidate.schedule; })
      .def("run", run_candidate,
           "Runs it. Gives the results on real arrays, and None on scratch ones.")
      .def("__repr__",
           [](const BoundCandidate& self) { return "<Autotunable " + self.candidate.name + ">"; });

  const std::string signature =
      "def __init__(self, op: str, x: typing.Any, axis: typing.Any = ..., *, " +
      signature_of(reduction_keywords()) + ") -> None";
  nb::class_<BoundOps>(module, "ReduceOps",
                       "The candidates for one call of the function named `op`.")
      .def("__init__", construct, "op"_a, "x"_a, "axis"_a.none() = nb::ellipsis(), "options"_a,
           nb::sig(signature.c_str()))
      .def("key", [](const BoundOps& self) { return self.ops.key(); })
      .def("autotunables", autotunables,
           "Every candidate, on scratch arrays. Index 0 is the default.")
      .def(
          "should_run",
          [](const BoundOps& self, const TuneKey& key, std::size_t index) {
            return self.ops.should_run(key, index);
          },
          "key"_a, "index"_a, "False if the candidate cannot run, repeats another or cannot win.")
      .def(
          "fastest",
          [](const BoundOps& self, std::size_t index) {
            return BoundCandidate{self.call, without_gil([&] { return self.ops.fastest(index); }),
                                  true};
          },
          "index"_a, "That candidate, on the real arrays.")
      .def(
          "compute_checksum", [](const BoundOps& self) { return self.ops.compute_checksum(); },
          "Changes when stored results are stale.")
      .def(
          "tune",
          [](const BoundOps& self, bool exhaustive, bool store) {
            return without_gil([&] { return self.ops.tune({exhaustive, store}); });
          },
          nb::kw_only(), "exhaustive"_a = false, "store"_a = true,
          "Times the candidates now, and keeps the winner for later calls.")
      .def("__repr__",
           [](const BoundOps& self) { return (std::ostringstream() << self.ops).str(); });
}

}  // namespace

void bind_tuning(nb::module_ module) {
  bind_values(module);
  bind_ops(module);
  const nb::call_guard<NoGil> no_gil;
  module.def("get_mode", [] { return to_string(tune_mode()); }, "'off', 'cached' or 'on'.");
  module.def(
      "set_mode",
      [](std::optional<std::string_view> name) {
        set_tune_mode(name ? std::optional(parse_tune_mode(*name)) : std::nullopt);
      },
      "mode"_a.none(), "Sets the mode of calls that name none. None goes back to TREEFOLD_TUNE.");
  module.def("records", stored_tunings, no_gil, "The stored winners.");
  module.def("clear", clear_tunings, no_gil, "Removes the stored winners, and returns how many.");
  module.def("export_bundle", export_tunings, no_gil, "The stored winners as JSON, to ship.");
  module.def("import_bundle", import_tunings, "bundle"_a, no_gil,
             "Adds the text of a bundle to the store, and returns how many winners it held.");
}

}  // namespace treefold::python
