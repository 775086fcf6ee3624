// The stored forms. As in serde, a struct is an object, and a choice is a string or, if it carries
// a value, an object with one member. A struct is also read as an array of its members in order,
// which is how `rmp_serde::to_vec` writes it.
#include <limits>
#include <type_traits>

#include "core/fail.hpp"
#include "core/names.hpp"
#include "records/op_checks.hpp"
#include "serial/field.hpp"

namespace treefold::ir {
namespace {

using serial::Array;
using serial::Field;
using serial::Object;
using serial::Value;

constexpr serial::Limits limits{max_document_bytes, max_document_bytes, max_document_depth};

constexpr std::array<std::string_view, 3> status_names{"ReadOnly", "ReadWrite", "NotInit"};
constexpr std::array<std::string_view, 5> operation_names{"Sum", "Mean", "Prod", "Min", "Max"};
constexpr std::array<std::string_view, 6> family_names{"NumericFloat", "NumericInt", "BaseFloat",
                                                       "BaseInt",      "BaseBool",   "Distributed"};
/// Errors quote at most this much of an unknown name.
constexpr std::size_t max_quoted_length = 100;

constexpr int first_bool = static_cast<int>(DTypeIr::BoolNative);

/// The outermost tag of an op's stored form, by which Burn sorts its ops.
std::string_view family_of(const Op& op) {
  const DTypeIr input = op.input().dtype;
  const bool real = is_float(storage_type(input));
  if (op.kind() == OpKind::AllReduce) return "Distributed";
  if (!is_logical(op.kind())) return real ? "NumericFloat" : "NumericInt";
  if (is_bool(input)) return "BaseBool";
  return real ? "BaseFloat" : "BaseInt";
}

// ---- The members of each struct, in order: `visit(key, member)`. ----

template <typename T, typename Struct>
concept Is = std::same_as<std::remove_const_t<T>, Struct>;

void members(Is<TensorId> auto& id, const auto& visit) { visit("value", id.value); }

void members(Is<TensorIr> auto& tensor, const auto& visit) {
  visit("id", tensor.id);
  visit("shape", tensor.shape);
  visit("status", tensor.status);
  visit("dtype", tensor.dtype);
}

template <typename T>
  requires Is<T, UnaryOpIr> || Is<T, ReduceOpIr>
void members(T& op, const auto& visit) {
  visit("input", op.input);
  visit("out", op.out);
}

void members(Is<ReduceDimOpIr> auto& op, const auto& visit) {
  visit("input", op.input);
  visit("out", op.out);
  visit("axis", op.axis);
  visit("accumulator_len", op.accumulator_len);
}

void members(Is<ReduceDimWithIndicesOpIr> auto& op, const auto& visit) {
  visit("tensor", op.tensor);
  visit("dim", op.dim);
  visit("out", op.out);
  visit("out_indices", op.out_indices);
}

void members(Is<DeviceIdIr> auto& id, const auto& visit) {
  visit("type_id", id.type_id);
  visit("index_id", id.index_id);
}

void members(Is<AllReduceOpIr> auto& op, const auto& visit) {
  visit("tensor", op.tensor);
  visit("out", op.out);
  visit("op", op.op);
  visit("device_ids", op.device_ids);
}

void members(Is<TpCollective> auto& collective, const auto& visit) {
  visit("out", collective.out);
  visit("partials", collective.partials);
  visit("folds", collective.folds);
}

void members(Is<ReduceStrategy> auto& strategy, const auto& visit) {
  visit("use_planes", strategy.use_planes);
  visit("shared", strategy.shared);
}

template <typename T>
concept Struct = std::is_class_v<T> && std::is_aggregate_v<T>;

struct Encode {
  static Value tagged(std::string_view tag, Value value) {
    return Object{{std::string(tag), std::move(value)}};
  }
  static Value name(auto choice, std::span<const std::string_view> names) {
    return std::string(names[static_cast<std::size_t>(choice)]);
  }
  Value list(const auto& values) const {
    Array items;
    for (const auto& value : values) items.push_back((*this)(value));
    return items;
  }

  Value operator()(bool value) const { return value; }
  Value operator()(std::int64_t value) const { return serial::integer(value); }
  Value operator()(std::unsigned_integral auto value) const { return std::uint64_t{value}; }
  Value operator()(const std::string& value) const { return value; }
  Value operator()(const Dims& shape) const { return tagged("dims", list(shape)); }
  Value operator()(TensorStatus status) const { return name(status, status_names); }
  Value operator()(ReduceOperation op) const { return name(op, operation_names); }

  Value operator()(DTypeIr type) const {
    return is_bool(type) ? tagged("Bool", name(type, dtype_names)) : name(type, dtype_names);
  }

  template <typename T>
  Value operator()(const std::vector<T>& values) const {
    return list(values);
  }

  Value operator()(const Struct auto& value) const {
    Object object;
    members(value,
            [&](const char* key, const auto& member) { object.push_back({key, (*this)(member)}); });
    return object;
  }

  Value operator()(const Op& op) const {
    const std::string_view family = family_of(op);
    Value body = tagged(to_string(op.kind()), std::visit(*this, op.fields()));
    if (family.starts_with("Numeric")) body = Array{(*this)(op.dtype()), body};
    return tagged(family, std::move(body));
  }
};

/// The index of `name` in `names`. An error says where in the document the name stands.
int choose(const Field& field, std::string_view what, std::string_view name,
           std::span<const std::string_view> names) {
  try {
    return find_name(what, name.substr(0, max_quoted_length), names);
  } catch (const Error& error) {
    field.refuse(error.what());
  }
}

/// The members of a struct with these keys, in either of its forms.
std::vector<Field> member_fields(const Field& field, std::span<const std::string_view> keys) {
  if (field.is<Array>()) return field.items(keys.size());
  field.allow_only(keys);
  std::vector<Field> fields;
  for (const std::string_view key : keys) fields.push_back(field[key]);
  return fields;
}

struct Decode {
  void operator()(const Field& field, bool& value) const { value = field.boolean(); }

  template <std::integral T>
  void operator()(const Field& field, T& value) const {
    value = static_cast<T>(field.natural(std::numeric_limits<T>::max()));
  }

  void operator()(const Field& field, std::string& name) const {
    name = field.string();
    if (name.empty() ||
        std::ranges::any_of(name, [](unsigned char c) { return c <= ' ' || c > '~'; })) {
      field.refuse("a name must be printable ASCII without spaces, and not empty");
    }
  }

  void operator()(const Field& field, Dims& shape) const {
    shape = member_fields(field, std::array<std::string_view, 1>{"dims"})[0].shape();
  }

  void operator()(const Field& field, TensorStatus& status) const {
    status = static_cast<TensorStatus>(choose(field, "status", field.string(), status_names));
  }

  void operator()(const Field& field, ReduceOperation& op) const {
    op = static_cast<ReduceOperation>(choose(field, "operation", field.string(), operation_names));
  }

  void operator()(const Field& field, DTypeIr& type) const {
    const std::span<const std::string_view> names = dtype_names;
    if (field.is<Object>() && field.tagged().first == "Bool") {
      const Field store = field.tagged().second;
      type = static_cast<DTypeIr>(
          first_bool + choose(store, "Bool type", store.string(), names.subspan(first_bool)));
      return;
    }
    const std::string name =
        field.is<Object>() ? fmt::format("{}(...)", field.tagged().first) : field.string();
    if (name == "Bool") field.refuse(R"(Bool needs its storage, as in {"Bool": "Native"})");
    type = static_cast<DTypeIr>(choose(field, "type", name, names.first(first_bool)));
  }

  template <typename T>
  void operator()(const Field& field, std::vector<T>& values) const {
    for (const Field& item : field.items()) (*this)(item, values.emplace_back());
  }

  void operator()(const Field& field, Struct auto& value) const {
    std::vector<std::string_view> keys;
    members(value, [&](const char* key, auto& /*member*/) { keys.emplace_back(key); });
    const std::vector<Field> fields = member_fields(field, keys);
    auto next = fields.begin();
    members(value, [&](const char* /*key*/, auto& member) { (*this)(*next++, member); });
  }
};

template <typename T>
T decode(const Field& field) {
  T value{};
  Decode{}(field, value);
  if constexpr (requires { check(value); }) check(value);
  return value;
}

template <>
Op decode<Op>(const Field& field) {
  auto [family, body] = field.tagged();
  choose(field, "family of ops", family, family_names);
  std::optional<DTypeIr> dtype;
  if (family.starts_with("Numeric")) {
    const std::vector<Field> pair = body.items(2);
    dtype = decode<DTypeIr>(pair[0]);
    body = pair[1];
  }
  const auto [name, stored] = body.tagged();
  const OpKind kind = parse_op_kind(name.substr(0, max_quoted_length));
  Op::Fields fields =
      std::array<Op::Fields, 4>{ReduceOpIr{}, ReduceDimOpIr{}, ReduceDimWithIndicesOpIr{},
                                AllReduceOpIr{}}[fields_index(kind)];
  std::visit([&from = stored](auto& to) { Decode{}(from, to); }, fields);

  Op op(kind, std::move(fields), dtype);
  if (family_of(op) != family) {
    field.refuse(fmt::format("{} of {} belongs under {}, not {}", name, describe(op.input().dtype),
                             family_of(op), family));
  }
  return op;
}

}  // namespace

template <typename T>
std::string to_json(const T& value) {
  return serial::to_json(Encode{}(value));
}

template <typename T>
std::vector<std::uint8_t> to_msgpack(const T& value) {
  return serial::to_msgpack(Encode{}(value));
}

template <typename T>
T from_json(std::string_view text) {
  return decode<T>(Field(serial::parse_json(text, limits)));
}

template <typename T>
T from_msgpack(std::span<const std::uint8_t> bytes) {
  return decode<T>(Field(serial::parse_msgpack(bytes, limits)));
}

#define TREEFOLD_STORED_FORMS(T)                           \
  template std::string to_json(const T&);                  \
  template std::vector<std::uint8_t> to_msgpack(const T&); \
  template T from_json(std::string_view);                  \
  template T from_msgpack(std::span<const std::uint8_t>);

TREEFOLD_STORED_FORMS(Op)
TREEFOLD_STORED_FORMS(TensorIr)
TREEFOLD_STORED_FORMS(UnaryOpIr)
TREEFOLD_STORED_FORMS(ReduceOpIr)
TREEFOLD_STORED_FORMS(ReduceDimOpIr)
TREEFOLD_STORED_FORMS(ReduceDimWithIndicesOpIr)
TREEFOLD_STORED_FORMS(AllReduceOpIr)
TREEFOLD_STORED_FORMS(DeviceIdIr)
TREEFOLD_STORED_FORMS(ReduceOperation)
TREEFOLD_STORED_FORMS(TpCollective)
TREEFOLD_STORED_FORMS(ReduceStrategy)

}  // namespace treefold::ir
