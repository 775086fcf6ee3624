// Makes and checks the fields of ops.
#include <algorithm>

#include "core/fail.hpp"
#include "records/op_checks.hpp"

namespace treefold::ir {
namespace {

/// In the order of `DTypeIr`.
constexpr std::array<DType, dtype_names.size()> storage_types{
    DType::Float64, DType::Float32, DType::Float16, DType::BFloat16, DType::Int8,
    DType::Int16,   DType::Int32,   DType::Int64,   DType::UInt8,    DType::UInt16,
    DType::UInt32,  DType::UInt64,  DType::Bool,    DType::Bool,     DType::UInt32};

TensorIr uninit(const NewId& new_id, const Dims& shape, DTypeIr dtype) {
  return {new_id(), shape, TensorStatus::NotInit, dtype};
}

template <typename Fields>
Fields checked(Fields fields) {
  check(fields);
  return fields;
}

DTypeIr require_bool(DTypeIr type) {
  if (!is_bool(type)) fail(ErrorKind::InvalidType, "{} is not a Bool type", describe(type));
  return type;
}

Dims with_length(Dims shape, std::int64_t axis, std::int64_t length) {
  if (axis < 0 || axis >= shape.size()) {
    fail(ErrorKind::InvalidAxis, "axis {} is out of range for shape {}; ops count axes from 0",
         axis, to_string(shape));
  }
  shape[static_cast<int>(axis)] = length;
  return shape;
}

void check_output(std::string_view name, const TensorIr& out, const Dims& shape,
                  const TensorIr& input) {
  input.spec().bytes();
  out.spec().bytes();
  if (input.status == TensorStatus::NotInit) {
    fail(ErrorKind::InvalidArgument, "the input is NotInit; it must be ReadOnly or ReadWrite");
  }
  if (out.status != TensorStatus::NotInit) {
    fail(ErrorKind::InvalidArgument, "the status of `{}` must be NotInit", name);
  }
  if (out.id == input.id) {
    fail(ErrorKind::InvalidArgument, "`{}` has the id of the input, {}", name, out.id.value);
  }
  if (out.shape != shape) {
    fail(ErrorKind::InvalidArgument, "`{}` has shape {}, but the result has shape {}", name,
         to_string(out.shape), to_string(shape));
  }
}

}  // namespace

DType storage_type(DTypeIr type) { return storage_types.at(static_cast<int>(type)); }

DTypeIr to_ir(DType type) {
  const auto* found = std::ranges::find(storage_types, type);
  if (found == storage_types.end()) fail(ErrorKind::InvalidType, "ops lack {}", to_string(type));
  return static_cast<DTypeIr>(found - storage_types.begin());
}

std::string describe(DTypeIr type) {
  const std::string name(dtype_names.at(static_cast<int>(type)));
  return is_bool(type) ? "Bool(" + name + ")" : name;
}

Reduction to_reduction(ReduceOperation op) {
  using enum Reduction;
  return std::array{Sum, Mean, Prod, Min, Max}.at(static_cast<int>(op));
}

UnaryOpIr UnaryOpIr::create(const TensorIr& input, const NewId& new_id) {
  return checked(UnaryOpIr{input, uninit(new_id, input.shape, input.dtype)});
}

ReduceOpIr ReduceOpIr::create(const TensorIr& input, const NewId& new_id) {
  return checked(ReduceOpIr{input, uninit(new_id, {1}, input.dtype)});
}

ReduceOpIr ReduceOpIr::create_bool(const TensorIr& input, DTypeIr bool_dtype, const NewId& new_id) {
  return checked(ReduceOpIr{input, uninit(new_id, {1}, require_bool(bool_dtype))});
}

ReduceDimOpIr ReduceDimOpIr::create(const TensorIr& input, std::int64_t axis,
                                    std::int64_t accumulator_len, const NewId& new_id) {
  return create_arg(input, axis, accumulator_len, input.dtype, new_id);
}

ReduceDimOpIr ReduceDimOpIr::create_arg(const TensorIr& input, std::int64_t axis,
                                        std::int64_t accumulator_len, DTypeIr index_dtype,
                                        const NewId& new_id) {
  const Dims shape = with_length(input.shape, axis, accumulator_len);
  return checked(ReduceDimOpIr{input, uninit(new_id, shape, index_dtype), axis, accumulator_len});
}

ReduceDimOpIr ReduceDimOpIr::create_bool(const TensorIr& input, std::int64_t axis,
                                         DTypeIr bool_dtype, const NewId& new_id) {
  return create_arg(input, axis, 1, require_bool(bool_dtype), new_id);
}

ReduceDimWithIndicesOpIr ReduceDimWithIndicesOpIr::create(const TensorIr& tensor, std::int64_t dim,
                                                          DTypeIr index_dtype,
                                                          const NewId& new_id) {
  const Dims shape = with_length(tensor.shape, dim, 1);
  return checked(ReduceDimWithIndicesOpIr{tensor, dim, uninit(new_id, shape, tensor.dtype),
                                          uninit(new_id, shape, index_dtype)});
}

AllReduceOpIr AllReduceOpIr::create(const TensorIr& tensor, ReduceOperation op,
                                    std::vector<DeviceIdIr> device_ids, const NewId& new_id) {
  return checked(
      AllReduceOpIr{tensor, uninit(new_id, tensor.shape, tensor.dtype), op, std::move(device_ids)});
}

// A `ReduceOpIr` converts to a `UnaryOpIr`, so `out` need not have the shape of the input.
void check(const UnaryOpIr& op) { check_output("out", op.out, op.out.shape, op.input); }

void check(const ReduceOpIr& op) { check_output("out", op.out, {1}, op.input); }

void check(const ReduceDimOpIr& op) {
  check_output("out", op.out, with_length(op.input.shape, op.axis, op.accumulator_len), op.input);
}

void check(const ReduceDimWithIndicesOpIr& op) {
  const Dims shape = with_length(op.tensor.shape, op.dim, 1);
  check_output("out", op.out, shape, op.tensor);
  check_output("out_indices", op.out_indices, shape, op.tensor);
  if (op.out.id == op.out_indices.id) {
    fail(ErrorKind::InvalidArgument, "`out_indices` has the id of `out`, {}", op.out.id.value);
  }
}

void check(const AllReduceOpIr& op) {
  check_output("out", op.out, op.tensor.shape, op.tensor);
  if (op.out.dtype != op.tensor.dtype) {
    fail(ErrorKind::InvalidType, "`out` is {}, but `tensor` is {}", describe(op.out.dtype),
         describe(op.tensor.dtype));
  }
  if (op.device_ids.empty()) fail(ErrorKind::InvalidArgument, "`device_ids` is empty");
  std::vector<DeviceIdIr> ids = op.device_ids;
  std::ranges::sort(ids);
  if (const auto twice = std::ranges::adjacent_find(ids); twice != ids.end()) {
    fail(ErrorKind::InvalidArgument, "`device_ids` has type_id {} with index_id {} twice",
         twice->type_id, twice->index_id);
  }
}

}  // namespace treefold::ir
