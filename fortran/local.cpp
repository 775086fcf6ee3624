// What the module `treefold` calls with arrays.
#include <algorithm>
#include <vector>

#include "c/status.hpp"
#include "core/axes.hpp"
#include "core/fail.hpp"
#include "descriptors.hpp"
#include "treefold/tables.hpp"
#include "treefold/tensor.hpp"

namespace treefold::fortran {
namespace {

static_assert(sizeof(treefold_accumulator) == 160 * sizeof(std::int64_t), "as in treefold.f90");

/// The axes of a view of `rank` axes that Fortran's `dim` names.
std::vector<int> axes_of(const CFI_cdesc_t* dim, int rank) {
  std::vector<int> axes;
  if (dim == nullptr) {
    for (int axis = 0; axis < rank; ++axis) axes.push_back(axis);
    return axes;
  }
  const Tensor numbers = copy_to(view_of(*dim, "dim"), Device{});
  for (const int number : std::span(numbers.data<int>(), numbers.view().size())) {
    if (number < 1 || number > rank || std::ranges::count(axes, rank - number) > 0) {
      fail(ErrorKind::InvalidAxis, "dim = {} is repeated or out of range; use 1 to {}", number,
           rank);
    }
    axes.push_back(rank - number);
  }
  return axes;
}

/// The library would refuse it too, but would list the dimensions in its own order.
void check_result_shape(Reduction op, const Dims& x, std::span<const int> axes,
                        const Dims& result) {
  AxisSet reduced;
  for (const int axis : axes) reduced.set(axis);
  const bool keeps_shape = op_info(op).result_shape == ResultShape::OfInput;
  const Dims wanted = keeps_shape ? x : reduced_shape(x, reduced, /*keepdims=*/false);
  if (result == wanted) return;
  fail(ErrorKind::InvalidArgument, "{}: `result` has shape {}, but must have {}", to_string(op),
       shape_text(result), shape_text(wanted));
}

bool is_double(const CFI_cdesc_t& array) {
  return array.rank == 0 && array.type == CFI_type_double;
}

double value_of(const CFI_cdesc_t& scalar) { return *static_cast<const double*>(scalar.base_addr); }

}  // namespace

extern "C" treefold_status treefold_fortran_reduce(const char* op, const CFI_cdesc_t* x,
                                                   const CFI_cdesc_t* result,
                                                   const CFI_cdesc_t* dim, const CFI_cdesc_t* mask,
                                                   const CFI_cdesc_t* weights, bool exact,
                                                   bool skip_nan, const double* correction) {
  return c::guarded([&] {
    const c::Field field = field_of(*x, mask, weights, skip_nan);
    const TensorView out = view_of(*result, "result");
    const std::vector<int> axes = axes_of(dim, field.x.rank());
    check_result_shape(parse_reduction(op), field.x.shape, axes, out.shape);
    static constexpr int none = 0;  // A null list would mean every axis.
    c::reduce_field(op, field,
                    {.axes = axes.empty() ? &none : axes.data(),
                     .axis_count = static_cast<int>(axes.size()),
                     .exact = exact,
                     .correction = correction != nullptr ? *correction : 0},
                    out);
  });
}

extern "C" treefold_status treefold_fortran_add(treefold_accumulator* accumulator,
                                                const CFI_cdesc_t* x, const CFI_cdesc_t* mask,
                                                const CFI_cdesc_t* weights, bool skip_nan) {
  return c::guarded([&] {
    // Codes add single terms in their innermost loops.
    if (is_double(*x) && mask == nullptr && !skip_nan) {
      if (weights == nullptr) return treefold_accumulator_add_term(accumulator, value_of(*x));
      if (is_double(*weights)) {
        return treefold_accumulator_add_product(accumulator, value_of(*x), value_of(*weights));
      }
    }
    c::add_field(*accumulator, field_of(*x, mask, weights, skip_nan));
  });
}

}  // namespace treefold::fortran
