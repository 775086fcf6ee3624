// Calls that name their op and give their options as a dict, as the operators of PyTorch and JAX
// do.
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arguments.hpp"
#include "treefold/gradient.hpp"
#include "treefold/plan.hpp"
#include "treefold/reduce.hpp"

namespace treefold::python {
namespace {

using nb::literals::operator""_a;
using Arrays = nb::typed<nb::tuple, Any, nb::ellipsis>;

/// Runs `work(allocator)`, and gives its results as a tuple, however many they are.
template <typename Work>
Arrays finish_as_tuple(const CallArguments& call, const Work& work) {
  Lender lender(call.x.destination());
  const auto lend = [&] { return work(lender.allocator()); };
  const std::vector<Tensor> results = call.is_brief() ? lend() : without_gil(lend);
  const Any finished = call.finish(results);
  return nb::borrow<Arrays>(results.size() == 1 ? nb::make_tuple(finished) : nb::handle(finished));
}

Arrays call_by_name(nb::handle name, nb::handle x, const nb::dict& options) {
  const Reduction op = parse_reduction(to_text("op", name));
  CallArguments call(op, x, Access::Operator);
  const std::optional<Segments> segments = call.set_all_but_segments(options);
  return finish_as_tuple(call, [&](const Allocator& allocator) {
    return segments ? segment_reduce(op, call.x.view(), *segments, call.options, allocator)
                    : reduce(op, call.x.view(), call.options, allocator);
  });
}

Any infer_by_name(nb::handle name, nb::handle x, const nb::dict& options) {
  const Reduction op = parse_reduction(to_text("op", name));
  CallArguments call(op, x, Access::ShapeOnly);
  const std::optional<Segments> segments = call.set_all_but_segments(options);
  nb::list specs;
  for (const TensorSpec& spec :
       segments ? infer_segment_results(op, call.x.view(), *segments, call.options)
                : infer_results(op, call.x.view(), call.options)) {
    specs.append(nb::make_tuple(to_tuple(spec.shape), to_string(spec.dtype)));
  }
  return {std::move(specs)};
}

Arrays gradients_by_name(nb::handle name, nb::handle x, const nb::dict& options,
                         const nb::tuple& incoming, const std::vector<std::string_view>& wrt,
                         const nb::tuple& results, bool is_operator) {
  const Reduction op = parse_reduction(to_text("op", name));
  CallArguments call(op, x, is_operator ? Access::Operator : Access::Read);
  Backward backward{.incoming = call.views_of(incoming),
                    .wrt = wrt,
                    .segments = call.set_all_but_segments(options)};
  for (const nb::handle array : results) backward.results.push_back(call.view_of(array));
  return finish_as_tuple(call, [&](const Allocator& allocator) {
    return gradients(op, call.x.view(), call.options, backward, allocator);
  });
}

}  // namespace

void bind_calls(nb::module_ module) {
  module.def("call", call_by_name, "op"_a, "x"_a, "options"_a,
             "The results of a call that its arrays' library has taken over.");
  module.def("infer", infer_by_name, "op"_a, "x"_a, "options"_a,
             "A (shape, dtype) for each result. Arrays are given as such pairs too.");
  module.def("gradients", gradients_by_name, "op"_a.none(), "x"_a.none(), "options"_a, "incoming"_a,
             "wrt"_a, "results"_a, "is_operator"_a);
}

}  // namespace treefold::python
