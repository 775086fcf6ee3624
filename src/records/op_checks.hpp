// What makes the fields of an op consistent. Each check throws, naming the field at fault.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "treefold/ir.hpp"

namespace treefold::ir {

/// In the order of `DTypeIr`. The bools come last, and are written inside {"Bool": ...}.
inline constexpr std::array<std::string_view, 15> dtype_names{
    "F64", "F32", "F16", "BF16", "I8",     "I16", "I32", "I64",
    "U8",  "U16", "U32", "U64",  "Native", "U8",  "U32"};

/// "F32", "Bool(U8)".
std::string describe(DTypeIr type);

/// The reduction that computes an op of this kind. An all-reduce has its own in its fields instead.
Reduction reduction_of(OpKind kind);

/// Whether the op gives a truth value, and so takes any type; the others take numbers.
bool is_logical(OpKind kind);

/// The alternatives of `Op::Fields`, in their order there.
enum class FieldsType : std::uint8_t { Whole, OneAxis, WithIndices, AcrossDevices };

/// The index in `Op::Fields` of the type of fields that this kind has.
std::size_t fields_index(OpKind kind);

/// The kind with such fields that `reduction` computes. Of the two for top-k, that of the values.
std::optional<OpKind> find_kind(Reduction reduction, FieldsType fields);

void check(const UnaryOpIr& op);
void check(const ReduceOpIr& op);
void check(const ReduceDimOpIr& op);
void check(const ReduceDimWithIndicesOpIr& op);
void check(const AllReduceOpIr& op);

}  // namespace treefold::ir
