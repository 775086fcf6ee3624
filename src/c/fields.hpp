// What the C interface does with a field, in the library's own types. The Fortran module's arrays
// enter here too.
#pragma once

#include <optional>
#include <string_view>

#include "treefold/options.hpp"
#include "treefold/treefold.h"

namespace treefold::c {

struct Field {
  TensorView x;
  std::optional<TensorView> where;
  std::optional<TensorView> other;
  bool skip_nan = false;

  ReduceOptions options() const { return {.skip_nan = skip_nan, .where = where, .other = other}; }
};

/// Throws if a pointer is missing, or a type or rank is out of range.
Field field_of(const treefold_field& field);

/// `treefold_reduce`.
void reduce_field(std::string_view op, const Field& field, const treefold_options& options,
                  const TensorView& result);

/// `treefold_accumulator_add`.
void add_field(treefold_accumulator& accumulator, const Field& field);

}  // namespace treefold::c
