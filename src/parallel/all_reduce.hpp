// Runs the `all_reduce` statements of a chip's program on a group.
#pragma once

#include <map>

#include "ir/listing.hpp"
#include "treefold/tensor_parallel.hpp"

namespace treefold::parallel {

/// A value's id in ops.
inline ir::TensorId tensor_id(ir::ValueId value) { return {static_cast<std::uint64_t>(value) + 1}; }

/// By the index of their statements.
std::map<int, AllReduceStatement> all_reduces_of(const ir::Listing& listing);

/// Throws unless `group` has one rank for each device of the op.
void check_group(const AllReduceStatement& statement, const Group* group);

/// `partial` and `result` are dense, and lie on `device`.
void all_reduce(const AllReduceStatement& statement, Group& group, const void* partial,
                void* result, Device device, Stream stream);

}  // namespace treefold::parallel
