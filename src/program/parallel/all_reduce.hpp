// Runs the `all_reduce` statements of a chip's program on a group.
#pragma once

#include <map>

#include "program/module.hpp"
#include "treefold/tensor_parallel.hpp"

namespace treefold::program {

/// A value's id in ops.
inline ir::TensorId tensor_id(ValueId value) { return {static_cast<std::uint64_t>(value) + 1}; }

/// By the index of their statements.
std::map<int, AllReduceStatement> all_reduces_of(const Module& module);

/// Throws unless `group` has one rank for each device of the op.
void check_group(const AllReduceStatement& statement, const Group* group);

/// `partial` and `result` are dense, and lie on `device`.
void all_reduce(const AllReduceStatement& statement, Group& group, const void* partial,
                void* result, Device device, Stream stream);

}  // namespace treefold::program
