// The kinds of op, and what each asks of its fields.
#include <algorithm>

#include "core/fail.hpp"
#include "core/names.hpp"
#include "numerics/types.hpp"
#include "records/op_checks.hpp"

namespace treefold::ir {
namespace {

using enum FieldsType;

struct Kind {
  std::string_view name;
  Reduction reduction;
  FieldsType fields;
};

/// In the order of `OpKind`.
constexpr auto kinds = std::to_array<Kind>({
    {"Sum", Reduction::Sum, Whole},
    {"Mean", Reduction::Mean, Whole},
    {"Prod", Reduction::Prod, Whole},
    {"Max", Reduction::Max, Whole},
    {"Min", Reduction::Min, Whole},
    {"MaxAbs", Reduction::AbsMax, Whole},
    {"Any", Reduction::Any, Whole},
    {"All", Reduction::All, Whole},
    {"SumDim", Reduction::Sum, OneAxis},
    {"MeanDim", Reduction::Mean, OneAxis},
    {"ProdDim", Reduction::Prod, OneAxis},
    {"MaxDim", Reduction::Max, OneAxis},
    {"MinDim", Reduction::Min, OneAxis},
    {"MaxAbsDim", Reduction::AbsMax, OneAxis},
    {"AnyDim", Reduction::Any, OneAxis},
    {"AllDim", Reduction::All, OneAxis},
    {"ArgMax", Reduction::ArgMax, OneAxis},
    {"ArgMin", Reduction::ArgMin, OneAxis},
    {"TopK", Reduction::TopK, OneAxis},
    {"ArgTopK", Reduction::TopK, OneAxis},
    {"MaxDimWithIndices", Reduction::MaxWithIndex, WithIndices},
    {"MinDimWithIndices", Reduction::MinWithIndex, WithIndices},
    {"AllReduce", Reduction::Sum, AcrossDevices},
});
static_assert(kinds.size() == static_cast<std::size_t>(OpKind::AllReduce) + 1);

void check_indices(std::string_view name, DTypeIr type, std::int64_t length) {
  if (is_bool(type) || !is_integer(storage_type(type))) {
    fail(ErrorKind::InvalidType, "`{}` holds indices, and cannot be {}", name, describe(type));
  }
  if (length > 0 &&
      static_cast<std::uint64_t>(length - 1) > numerics::highest_bits(storage_type(type))) {
    fail(ErrorKind::InvalidType, "`{}` is {}, which cannot hold indices up to {}", name,
         describe(type), length - 1);
  }
}

void check_axis_op(OpKind kind, const ReduceDimOpIr& op) {
  const std::int64_t length = op.input.shape[static_cast<int>(op.axis)];
  const bool is_topk = reduction_of(kind) == Reduction::TopK;
  if (is_topk ? op.accumulator_len > length : op.accumulator_len != 1) {
    fail(ErrorKind::InvalidArgument, "`accumulator_len` is {}; it must be {}", op.accumulator_len,
         is_topk ? fmt::format("at most the axis length, {}", length) : "1");
  }
  if (kind == OpKind::ArgMax || kind == OpKind::ArgMin || kind == OpKind::ArgTopK) {
    check_indices("out", op.out.dtype, length);
  }
}

void check_op(const Op& op) {
  constexpr std::array type_names{"ReduceOpIr", "ReduceDimOpIr", "ReduceDimWithIndicesOpIr",
                                  "AllReduceOpIr"};
  if (op.fields().index() != fields_index(op.kind())) {
    fail(ErrorKind::InvalidArgument, "it takes {}, not {}", type_names[fields_index(op.kind())],
         type_names[op.fields().index()]);
  }
  std::visit([](const auto& fields) { check(fields); }, op.fields());
  if (const auto* fields = std::get_if<ReduceDimOpIr>(&op.fields())) {
    check_axis_op(op.kind(), *fields);
  }
  if (const auto* fields = std::get_if<ReduceDimWithIndicesOpIr>(&op.fields())) {
    check_indices("out_indices", fields->out_indices.dtype,
                  fields->tensor.shape[static_cast<int>(fields->dim)]);
  }

  const DTypeIr input = op.input().dtype;
  const DTypeIr out = op.outputs()[0].dtype;
  const bool numeric = !is_logical(op.kind()) && op.kind() != OpKind::AllReduce;
  if (numeric && (is_bool(input) || is_bool(out))) {
    fail(ErrorKind::InvalidType, "it works on numbers, not on {}",
         describe(is_bool(input) ? input : out));
  }
  if (op.dtype() != input && !(numeric && op.dtype() == out)) {
    fail(ErrorKind::InvalidType, "it is filed under {}, but its input is {}", describe(op.dtype()),
         describe(input));
  }
}

}  // namespace

std::string_view to_string(OpKind kind) { return kinds.at(static_cast<int>(kind)).name; }
Reduction reduction_of(OpKind kind) { return kinds.at(static_cast<int>(kind)).reduction; }

OpKind parse_op_kind(std::string_view name) {
  std::array<std::string_view, kinds.size()> names;
  std::ranges::transform(kinds, names.begin(), &Kind::name);
  return static_cast<OpKind>(find_name("op", name, names));
}

bool is_logical(OpKind kind) {
  return reduction_of(kind) == Reduction::Any || reduction_of(kind) == Reduction::All;
}

std::size_t fields_index(OpKind kind) {
  return static_cast<std::size_t>(kinds.at(static_cast<int>(kind)).fields);
}

std::optional<OpKind> find_kind(Reduction reduction, FieldsType fields) {
  const auto* found = std::ranges::find_if(kinds, [&](const Kind& kind) {
    return kind.reduction == reduction && kind.fields == fields;
  });
  if (found == kinds.end()) return std::nullopt;
  return static_cast<OpKind>(found - kinds.begin());
}

Op::Op(OpKind kind, Fields fields, std::optional<DTypeIr> dtype)
    : kind_(kind), fields_(std::move(fields)), dtype_(dtype.value_or(input().dtype)) {
  try {
    check_op(*this);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", to_string(kind), error.what());
  }
}

Op Op::from_json(std::string_view text) { return ir::from_json<Op>(text); }
std::string Op::to_json() const { return ir::to_json(*this); }

const TensorIr& Op::input() const {
  return std::visit(
      [](const auto& fields) -> const TensorIr& {
        if constexpr (requires { fields.input; }) {
          return fields.input;
        } else {
          return fields.tensor;
        }
      },
      fields_);
}

std::vector<TensorIr> Op::outputs() const {
  if (const auto* fields = std::get_if<ReduceDimWithIndicesOpIr>(&fields_)) {
    return {fields->out, fields->out_indices};
  }
  return {std::visit([](const auto& fields) { return fields.out; }, fields_)};
}

}  // namespace treefold::ir
