// Infers the types and shapes of a statement's results.
#pragma once

#include <string_view>
#include <vector>

#include "program/module.hpp"

namespace treefold::program {

/// Binds the arguments, sets `operand_type` and returns the types and shapes of the results. At any
/// mistake it throws, with the location.
std::vector<TensorSpec> check_statement(const Module& module, Statement& statement);

/// Looks up the tensor that an argument names, and puts its id in the argument in place
/// of the name.
ValueId resolve_tensor(const Module& module, Argument& argument);

/// Throws if `type` is a float8, which `role` cannot be.
void refuse_float8(DType type, std::string_view role, Location location);

/// A dense view of no memory, for functions that look only at types and shapes.
TensorView stand_in(const TensorSpec& spec);

/// The options of a reduction, with stand-ins for its tensors.
ReduceOptions reduce_options(const Module& module, const Statement& statement);

/// What a slice takes, with its axis counted from the front.
struct SliceRange {
  int axis = 0;
  std::int64_t start = 0;
  std::int64_t length = 0;
};
SliceRange slice_range(const Module& module, const Statement& statement);

}  // namespace treefold::program
