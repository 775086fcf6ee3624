// What the C interface does with a field, in the library's own types. The Fortran module's arrays
// enter here too.
#pragma once

#include <optional>
#include <string_view>

#include "treefold/options.hpp"
#include "treefold/tensor.hpp"
#include "treefold/treefold.h"

namespace treefold::c {

struct Field {
  TensorView x;
  std::optional<TensorView> where;
  std::optional<TensorView> other;
  bool skip_nan = false;
  std::optional<Tensor> made_mask;  ///< What `where` views, if that is not the caller's.

  ReduceOptions options() const { return {.skip_nan = skip_nan, .where = where, .other = other}; }
};

/// Weights make a sum a `dot`, which has no `skip_nan`. This gives such a field a mask instead.
Field with_nans_masked(Field field);

/// Throws if a pointer is missing, or a type or rank is out of range.
Field field_of(const treefold_field& field);

/// `treefold_reduce`.
void reduce_field(std::string_view op, const Field& field, const treefold_options& options,
                  const TensorView& result);

/// `treefold_accumulator_add`.
void add_field(treefold_accumulator& accumulator, const Field& field);

}  // namespace treefold::c
