// The bodies of the functions in treefold/_segments.py.
#include <vector>

#include "arguments.hpp"
#include "dlpack.hpp"
#include "treefold/segments.hpp"

namespace treefold::python {
namespace {

using nb::literals::operator""_a;

/// These give NotImplemented if the library of an array must see the call, as for autograd.
Any run_segments(nb::handle name, nb::handle x, const nb::dict& keywords) {
  static const nb::handle function = intern("segment_reduce");
  const Reduction op = parse_reduction(to_text("op", name));
  CallArguments call(op, x, Access::Offer, function);
  if (call.taker()) return nb::not_implemented();
  const Segments segments = call.set_all_but_segments(keywords).value();
  if (call.taker()) return nb::not_implemented();

  Lender lender(call.x.destination());
  return call.finish(without_gil([&] {
    return segment_reduce(op, call.x.view(), segments, call.options, lender.allocator());
  }));
}

/// The views of a list of arrays. Those that their library vouches for are read in one quick loop,
/// and others become operands of the call.
std::vector<TensorView> views_of_list(CallArguments& call, const nb::tuple& arrays) {
  const nb::handle library = call.x.destination().library;
  const bool are_plain = !arrays.empty() && library.is_valid() && in_python([&] {
    return nb::cast<bool>(library.attr("are_plain")(arrays));
  });
  std::vector<TensorView> views =
      are_plain ? read_all_by_exchange_api(arrays) : std::vector<TensorView>(arrays.size());
  if (!are_plain) call.operands.reserve(call.operands.size() + arrays.size());
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (are_plain && views[i].data != nullptr && views[i].device == call.x.view().device) continue;
    views[i] = call.view_of(arrays[i]);
  }
  return views;
}

Any run_many(nb::handle name, const nb::tuple& tensors, const nb::tuple& where,
             const nb::tuple& other, const nb::dict& keywords) {
  const Reduction op = parse_reduction(to_text("op", name));
  // The first tensor decides what the results are arrays of. With none, that is NumPy.
  static const nb::handle function = intern("reduce_many");
  CallArguments call(op, tensors.empty() ? nb::handle(tensors) : nb::handle(tensors[0]),
                     Access::Offer, function);
  if (call.taker()) return nb::not_implemented();
  for (const auto [key, value] : keywords) call.set(to_text("a keyword", key), value);
  const std::vector<TensorView> views = views_of_list(call, tensors);
  const std::vector<TensorView> masks = views_of_list(call, where);
  const std::vector<TensorView> factors = views_of_list(call, other);
  if (call.taker()) return nb::not_implemented();

  Lender lender(call.x.destination());
  return call.finish(without_gil(
      [&] { return reduce_many(op, {views, masks, factors}, call.options, lender.allocator()); }));
}

}  // namespace

void bind_segments(nb::module_ module) {
  module.def("segment_reduce", run_segments, "op"_a.none(), "x"_a.none(), "keywords"_a);
  module.def("reduce_many", run_many, "op"_a.none(), "tensors"_a, "where"_a, "other"_a,
             "keywords"_a);
}

}  // namespace treefold::python
