// The checks that all ops share. Those of one op are beside its row.
#pragma once

#include <cstdint>
#include <span>

#include "treefold/tables.hpp"

namespace treefold::ops {

/// Throws unless `threads` is a limit on the CPU's threads, or 0 for the default one.
void check_threads(int threads);

/// Throws if `options` sets what the op does not take, lacks a tensor that it needs, or names an
/// accumulator that does not go with the input.
void check_options(const OpInfo& op, DType input, const ReduceOptions& options);

/// Throws unless each tensor has the elements that the table of options asks for.
void check_tensor_types(DType input, const ReduceOptions& options);

/// Throws unless `type` can hold every index of a row of `length` elements.
void check_index_type(DType type, std::int64_t length, bool may_be_negative);

/// Throws unless `out` has one view for each result, and each can be written.
void check_out(std::span<const TensorSpec> results, std::span<const TensorView> out);

}  // namespace treefold::ops
