// `SubtreeReducer`, on which treefold/_dask is built.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arguments.hpp"
#include "treefold/subtrees.hpp"

namespace treefold::python {
namespace {

/// Calls `part` with the views of `arrays`, and gives its results in the library of the first.
template <typename Part>
std::vector<Any> run_part(const std::vector<nb::handle>& arrays, const Part& part) {
  const Array first(arrays.at(0));
  std::vector<Array> held;
  std::vector<TensorView> views;
  for (const nb::handle array : arrays) {
    views.push_back(held.emplace_back(first.operand(array)).view());
  }
  std::vector<Any> results;
  for (const Tensor& result : without_gil([&] { return part(views); })) {
    results.push_back(first.destination().wrap(result));
  }
  return results;
}

}  // namespace

void bind_subtrees(nb::module_ module) {
  using Arrays = const std::vector<nb::handle>&;
  using Views = std::span<const TensorView>;
  nb::class_<SubtreeReducer>(module, "SubtreeReducer", "See <treefold/subtrees.hpp>.")
      .def(
          "__init__",
          [](SubtreeReducer* self, std::string_view name, nb::handle x, const nb::dict& options,
             std::optional<std::int64_t> length) {
            const Reduction op = parse_reduction(name);
            const CallArguments call(op, x, Py_Ellipsis, options);
            new (self) SubtreeReducer(op, call.x.view(), call.options, length);
          },
          nb::arg("op"), nb::arg("x"), nb::arg("options"), nb::arg("length").none())
      .def_static("takes",
                  [](std::string_view op) { return SubtreeReducer::takes(parse_reduction(op)); })
      .def_prop_ro("rounds", &SubtreeReducer::rounds)
      .def("fold",
           [](const SubtreeReducer& self, int round, Arrays inputs, nb::handle first) {
             const Array positions(first);
             return run_part(
                 inputs, [&](Views views) { return self.fold(round, views, positions.view()); });
           })
      .def("join",
           [](const SubtreeReducer& self, int round, Arrays children) {
             return run_part(children, [&](Views views) { return self.join(round, views); });
           })
      .def("finish", [](const SubtreeReducer& self, Arrays inputs) {
        return run_part(inputs, [&](Views views) { return self.finish(views); });
      });
}

}  // namespace treefold::python
