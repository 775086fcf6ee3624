// What makes the fields of an op consistent. Each check throws, naming the field at fault.
#pragma once

#include <array>
#include <string_view>

#include "treefold/ir.hpp"

namespace treefold::ir {

/// By `DTypeIr`. The last three are written inside {"Bool": ...}.
inline constexpr std::array<std::string_view, 15> dtype_names{
    "F64", "F32", "F16", "BF16", "I8",     "I16", "I32", "I64",
    "U8",  "U16", "U32", "U64",  "Native", "U8",  "U32"};

/// "F32", "Bool(U8)".
std::string describe(DTypeIr type);

/// The call that an op is lowered to. An all-reduce names its own.
Reduction reduction_of(OpKind kind);

/// Whether the op gives a truth value, and so takes any type; the others take numbers.
bool is_logical(OpKind kind);

/// The place in `Op::Fields` of the type that the op has.
std::size_t fields_index(OpKind kind);

void check(const UnaryOpIr& op);
void check(const ReduceOpIr& op);
void check(const ReduceDimOpIr& op);
void check(const ReduceDimWithIndicesOpIr& op);
void check(const AllReduceOpIr& op);

}  // namespace treefold::ir
