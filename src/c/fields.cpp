#include "c/fields.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "c/accumulator.hpp"
#include "c/status.hpp"
#include "core/fail.hpp"
#include "treefold/reduce.hpp"
#include "treefold/tables.hpp"

namespace treefold::c {
namespace {

DType dtype_of(int type, std::string_view name) {
  using enum DType;
  static constexpr std::array types{Float64, Float32, Int32, Int64, Bool};
  if (type >= TREEFOLD_FLOAT64 && type <= TREEFOLD_BOOL) return types[type - TREEFOLD_FLOAT64];
  fail(ErrorKind::InvalidType, "the type of `{}` is {}; use one such as TREEFOLD_FLOAT64", name,
       type);
}

TensorView view_of(const treefold_array& array, std::string_view name) {
  const DType type = dtype_of(array.type, name);
  if (array.rank < 0 || array.rank > max_rank) {
    fail(ErrorKind::InvalidArgument, "the rank of `{}` is {}; use 0 to {}", name, array.rank,
         max_rank);
  }
  if (array.rank > 0 && array.shape == nullptr) {
    fail(ErrorKind::InvalidArgument, "`{}` has rank {}, but its shape is null", name, array.rank);
  }
  TensorView view =
      TensorView::contiguous(array.data, type, Dims(std::span(array.shape, array.rank)));
  if (array.byte_strides != nullptr) {
    view.byte_strides = Dims(std::span(array.byte_strides, array.rank));
  }
  if (array.data == nullptr && view.size() > 0) {
    fail(ErrorKind::InvalidArgument, "`{}` has shape {}, but its data is null", name,
         to_string(view.shape));
  }
  return view;
}

std::optional<TensorView> view_if_given(const treefold_array& array, std::string_view name) {
  if (array.data == nullptr && array.type == 0) return std::nullopt;
  return view_of(array, name);
}

Axes axes_of(Reduction op, const Field& field, const treefold_options& options) {
  Dims axes;
  if (options.axes != nullptr && options.axis_count >= 0) {
    for (const int axis : std::span(options.axes, options.axis_count)) axes.push_back(axis);
    return axes;
  }
  if (options.axis_count != 0) {
    fail(ErrorKind::InvalidArgument, "`axes` does not hold the {} axes that `axis_count` names",
         options.axis_count);
  }
  if (op_info(op).default_axes == DefaultAxes::All) return {};
  const int rank = std::max(field.x.rank(), field.other ? field.other->rank() : 0);
  for (int axis = 0; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace

Field with_nans_masked(Field field) {
  if (!field.skip_nan || !field.other) return field;
  // Over no axes, `argmax` gives 0 for an element that counts, and -1 for one that is skipped.
  Tensor mask =
      reduce(Reduction::ArgMax, field.x,
             {.axes = Dims{}, .dtype = DType::Int8, .skip_nan = true, .where = field.where})
          .front();
  for (std::int8_t& counts : std::span(mask.data<std::int8_t>(), field.x.size())) ++counts;
  field.where = mask.view();
  field.where->dtype = DType::Bool;
  field.made_mask = std::move(mask);
  field.skip_nan = false;
  return field;
}

Field field_of(const treefold_field& field) {
  return with_nans_masked({view_of(field.x, "x"), view_if_given(field.where, "where"),
                           view_if_given(field.other, "other"), field.skip_nan});
}

void reduce_field(std::string_view op, const Field& field, const treefold_options& options,
                  const TensorView& result) {
  Reduction id = parse_reduction(op);
  if (id == Reduction::Sum && field.other) id = Reduction::Dot;
  if (field.other && std::ranges::count(op_info(id).parameters, "other") == 0) {
    fail(ErrorKind::InvalidArgument,
         "{} takes no weights; only sum and dot do. For a weighted mean, divide two sums", op);
  }
  ReduceOptions all = field.options();
  all.axes = axes_of(id, field, options);
  all.exact = options.exact;
  all.correction = options.correction;
  all.dtype = result.dtype;
  all.out = {result};
  reduce(id, field.x, all);
}

void add_field(treefold_accumulator& accumulator, const Field& field) {
  ExactSum sum = load(accumulator);
  sum.add(field.x, field.options());
  store(sum, accumulator);
}

}  // namespace treefold::c

treefold_status treefold_reduce(const char* op, const treefold_field* field,
                                const treefold_options* options, const treefold_array* result) {
  namespace c = treefold::c;
  return c::guarded([&] {
    c::require(op, "op");
    c::require(field, "field");
    c::require(result, "result");
    c::reduce_field(op, c::field_of(*field), options != nullptr ? *options : treefold_options{},
                    c::view_of(*result, "result"));
  });
}
