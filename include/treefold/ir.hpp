// Reductions as values that can be stored, sent and run. Their JSON and MessagePack forms follow
// those of the Burn framework's IR.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "treefold/options.hpp"
#include "treefold/tensor.hpp"

namespace treefold::ir {

// ---- Tensors ----

struct TensorId {
  std::uint64_t value = 0;

  friend bool operator==(const TensorId&, const TensorId&) = default;
};

/// Gives the id of each tensor that an op creates.
using NewId = std::function<TensorId()>;

enum class TensorStatus : std::uint8_t {
  ReadOnly,
  ReadWrite,  ///< This is the tensor's last use, so its buffer may be reused.
  NotInit,    ///< The op creates the tensor.
};

/// `BoolNative` and `BoolU8` are held as `DType::Bool`, and `BoolU32` as `DType::UInt32`.
// clang-format off
enum class DTypeIr : std::uint8_t {
  F64, F32, F16, BF16, I8, I16, I32, I64, U8, U16, U32, U64, BoolNative, BoolU8, BoolU32
};
// clang-format on

constexpr bool is_bool(DTypeIr type) {
  return type == DTypeIr::BoolNative || type == DTypeIr::BoolU8 || type == DTypeIr::BoolU32;
}
DType storage_type(DTypeIr type);

/// Throws `InvalidType` for float8, which ops lack.
DTypeIr to_ir(DType type);

struct TensorIr {
  TensorId id;
  Dims shape;
  TensorStatus status = TensorStatus::ReadOnly;
  DTypeIr dtype = DTypeIr::F32;

  TensorSpec spec() const { return {storage_type(dtype), shape}; }

  friend bool operator==(const TensorIr&, const TensorIr&) = default;
};

// ---- The fields of ops. Each `create` makes the outputs, and throws on a wrong op. ----

struct UnaryOpIr {
  TensorIr input;
  TensorIr out;

  static UnaryOpIr create(const TensorIr& input, const NewId& new_id);

  friend bool operator==(const UnaryOpIr&, const UnaryOpIr&) = default;
};

/// Reduces a whole tensor. `out` has shape [1].
struct ReduceOpIr {
  TensorIr input;
  TensorIr out;

  static ReduceOpIr create(const TensorIr& input, const NewId& new_id);
  static ReduceOpIr create_bool(const TensorIr& input, DTypeIr bool_dtype, const NewId& new_id);

  operator UnaryOpIr() const { return {input, out}; }  // NOLINT(google-explicit-constructor)

  friend bool operator==(const ReduceOpIr&, const ReduceOpIr&) = default;
};

/// Reduces one axis, whose length in `out` is `accumulator_len`: k for top-k, and otherwise 1.
struct ReduceDimOpIr {
  TensorIr input;
  TensorIr out;
  std::int64_t axis = 0;
  std::int64_t accumulator_len = 1;

  static ReduceDimOpIr create(const TensorIr& input, std::int64_t axis,
                              std::int64_t accumulator_len, const NewId& new_id);
  static ReduceDimOpIr create_arg(const TensorIr& input, std::int64_t axis,
                                  std::int64_t accumulator_len, DTypeIr index_dtype,
                                  const NewId& new_id);
  static ReduceDimOpIr create_bool(const TensorIr& input, std::int64_t axis, DTypeIr bool_dtype,
                                   const NewId& new_id);

  friend bool operator==(const ReduceDimOpIr&, const ReduceDimOpIr&) = default;
};

struct ReduceDimWithIndicesOpIr {
  TensorIr tensor;
  std::int64_t dim = 0;
  TensorIr out;
  TensorIr out_indices;

  static ReduceDimWithIndicesOpIr create(const TensorIr& tensor, std::int64_t dim,
                                         DTypeIr index_dtype, const NewId& new_id);

  friend bool operator==(const ReduceDimWithIndicesOpIr&,
                         const ReduceDimWithIndicesOpIr&) = default;
};

enum class ReduceOperation : std::uint8_t { Sum, Mean, Prod, Min, Max };

Reduction to_reduction(ReduceOperation op);

struct DeviceIdIr {
  std::uint16_t type_id = 0;
  std::uint32_t index_id = 0;

  friend auto operator<=>(const DeviceIdIr&, const DeviceIdIr&) = default;
};

/// One device's part in an all-reduce; each of `device_ids` issues its own. `out` has the shape and
/// type of `tensor`.
struct AllReduceOpIr {
  TensorIr tensor;
  TensorIr out;
  ReduceOperation op = ReduceOperation::Sum;
  std::vector<DeviceIdIr> device_ids;

  static AllReduceOpIr create(const TensorIr& tensor, ReduceOperation op,
                              std::vector<DeviceIdIr> device_ids, const NewId& new_id);

  friend bool operator==(const AllReduceOpIr&, const AllReduceOpIr&) = default;
};

/// A sum across chips, by names in a program. `partials[c]` lives on chip c, and `folds` are the
/// names that the adding statements bind, the last being `out`.
struct TpCollective {
  std::string out;
  std::vector<std::string> partials;
  std::vector<std::string> folds;

  friend bool operator==(const TpCollective&, const TpCollective&) = default;
};

// ---- Ops ----

// clang-format off
enum class OpKind : std::uint8_t {
  // ReduceOpIr
  Sum, Mean, Prod, Max, Min, MaxAbs, Any, All,
  // ReduceDimOpIr
  SumDim, MeanDim, ProdDim, MaxDim, MinDim, MaxAbsDim, AnyDim, AllDim,
  ArgMax, ArgMin, TopK, ArgTopK,
  // ReduceDimWithIndicesOpIr
  MaxDimWithIndices, MinDimWithIndices,
  // AllReduceOpIr
  AllReduce,
};
// clang-format on

/// "SumDim".
std::string_view to_string(OpKind kind);
OpKind parse_op_kind(std::string_view name);

/// Any op. One that exists is consistent in its shapes, types, ids and statuses.
class Op {
 public:
  using Fields = std::variant<ReduceOpIr, ReduceDimOpIr, ReduceDimWithIndicesOpIr, AllReduceOpIr>;

  /// `dtype` is the type that the stored form of a numeric op is filed under. It must be that of
  /// the input, which is the default, or of `out`, and has no effect on the result.
  Op(OpKind kind, Fields fields, std::optional<DTypeIr> dtype = {});

  static Op from_json(std::string_view text);
  std::string to_json() const;

  OpKind kind() const { return kind_; }
  const Fields& fields() const { return fields_; }
  DTypeIr dtype() const { return dtype_; }

  const TensorIr& input() const;
  std::vector<TensorIr> outputs() const;

  friend bool operator==(const Op&, const Op&) = default;

 private:
  OpKind kind_;
  Fields fields_;
  DTypeIr dtype_;
};

/// As in `ReduceOptions`. None of them changes a result.
struct RunOptions {
  std::optional<ReduceStrategy> strategy{};
  std::optional<Device> device{};
  Stream stream{};
  int threads = 0;
  std::optional<TuneMode> tune{};
};

/// Runs an op on a tensor with the spec of its input, which is never written to. The results have
/// the specs of its outputs, and are on the input's device. An all-reduce needs a `Group` instead.
std::vector<Tensor> run(const Op& op, const TensorView& input, const RunOptions& options = {});

/// The ops that give the results of a call: two for `TopK` and `MinMax`, otherwise one, and none if
/// the call has no such form. The input has id 1, and the outputs follow it.
std::vector<Op> ops_of(Reduction op, const TensorView& x, const ReduceOptions& options = {});

// ---- Stored forms, of each `Serializable` type ----

namespace detail {
template <typename T, typename... Types>
concept OneOf = (std::same_as<T, Types> || ...);
}  // namespace detail

template <typename T>
concept Serializable =
    detail::OneOf<T, Op, TensorIr, UnaryOpIr, ReduceOpIr, ReduceDimOpIr, ReduceDimWithIndicesOpIr,
                  AllReduceOpIr, DeviceIdIr, ReduceOperation, TpCollective, ReduceStrategy>;

/// Longer or deeper documents are refused.
inline constexpr std::size_t max_document_bytes = std::size_t{1} << 20;
inline constexpr std::size_t max_document_depth = 16;

template <typename T>
std::string to_json(const T& value);
template <typename T>
std::vector<std::uint8_t> to_msgpack(const T& value);

/// These throw, naming the field, on one that is missing, unknown, repeated or inconsistent.
template <typename T>
T from_json(std::string_view text);
template <typename T>
T from_msgpack(std::span<const std::uint8_t> bytes);

/// Prints the JSON form.
template <Serializable T>
std::ostream& operator<<(std::ostream& out, const T& value) {
  return out << to_json(value);
}

}  // namespace treefold::ir

template <treefold::ir::Serializable T>
struct std::hash<T> {
  std::size_t operator()(const T& value) const {
    const std::vector<std::uint8_t> bytes = treefold::ir::to_msgpack(value);
    return std::hash<std::string_view>{}(
        {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
};
