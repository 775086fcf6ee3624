#include "runtime/partial/header.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "ops/call.hpp"
#include "ops/given_options.hpp"

namespace treefold::runtime {
namespace {

// ---- The value of each type of option as 64 bits, and as text ----

std::uint64_t to_bits(bool value) { return value ? 1 : 0; }
std::uint64_t to_bits(std::int64_t value) { return value; }
std::uint64_t to_bits(double value) { return std::bit_cast<std::uint64_t>(value); }
std::uint64_t to_bits(DType value) { return static_cast<std::uint64_t>(value); }
std::uint64_t to_bits(const TensorView& value) { return to_bits(value.dtype); }

void from_bits(std::uint64_t bits, bool& value) { value = bits != 0; }
void from_bits(std::uint64_t bits, std::int64_t& value) { value = static_cast<std::int64_t>(bits); }
void from_bits(std::uint64_t bits, double& value) { value = std::bit_cast<double>(bits); }
void from_bits(std::uint64_t bits, DType& value) { value = stored_type(bits); }
void from_bits(std::uint64_t bits, TensorView& value) { value = shape_only(stored_type(bits), {}); }

template <typename Value>
void from_bits(std::uint64_t bits, std::optional<Value>& value) {
  from_bits(bits, value.emplace());
}

std::string to_text(std::integral auto value) { return fmt::format("{}", value); }
std::string to_text(double value) { return fmt::format("{}", value); }
std::string to_text(DType value) { return std::string(to_string(value)); }
std::string to_text(const Axes& value) { return to_string(value.list().value()); }
std::string to_text(const TensorView& value) { return "a tensor of " + to_text(value.dtype); }

template <typename Value>
std::string to_text(const std::optional<Value>& value) {
  return value ? to_text(*value) : "none";
}

/// Returns whether there is an option of this name.
bool set_option(ReduceOptions& options, std::string_view name, std::uint64_t bits) {
  bool found = false;
  for_each_option(options, [&](const OptionInfo& option, auto& field) {
    if constexpr (requires { from_bits(bits, field); }) {
      if (option.name != name) return;
      from_bits(bits, field);
      found = true;
    }
  });
  return found;
}

}  // namespace

PartialHeader::PartialHeader(Reduction op, DType type, const Dims& shape,
                             const ReduceOptions& options)
    : op_(op), type_(type), reduced_(ops::reduced_axes(op, options.axes, shape)), shape_(shape) {
  if (options.exact) forget_cuts(options.keepdims);
  if (reduced_.none()) {
    fail(ErrorKind::InvalidAxis, "{}: pieces are cut along a reduced axis, and none is reduced",
         to_string(op));
  }
  shape_[cut_axis()] = 1;
  ops::for_each_given_option(options, [&](const OptionInfo& option, const auto& value) {
    if (options.exact && (option.name == "where" || option.name == "accumulate")) return;
    if constexpr (requires { to_bits(value); }) options_.push_back({option.name, to_bits(value)});
  });
  result_shape_ = reduced_shape(shape_, reduced_, options.keepdims);
  positions_per_index_ = reduced_length(shape_, reduced_);
  block_ = options.block.value_or(1);
}

void PartialHeader::forget_cuts(bool keepdims) {
  const Dims shape = std::exchange(shape_, {});
  const AxisSet reduced = std::exchange(reduced_, {});
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (reduced[axis] && axis > 0 && reduced[axis - 1] && !keepdims) continue;
    reduced_[shape_.size()] = reduced[axis];
    shape_.push_back(reduced[axis] ? 1 : shape[axis]);
  }
  // A scalar is a list of one element.
  if (shape.empty() && !keepdims) {
    shape_ = {1};
    reduced_[0] = true;
  }
}

std::vector<std::byte> PartialHeader::bytes() const {
  std::vector<std::byte> bytes;
  write(bytes, op_);
  write(bytes, type_);
  write(bytes, static_cast<std::uint16_t>(reduced_.to_ulong()));
  write(bytes, static_cast<std::uint8_t>(shape_.size()));
  for (const std::int64_t length : shape_) write(bytes, length);
  write(bytes, static_cast<std::uint8_t>(options_.size()));
  for (const auto& [name, bits] : options_) {
    write(bytes, static_cast<std::uint8_t>(name.size()));
    for (const char letter : name) write(bytes, letter);
    write(bytes, bits);
  }
  return bytes;
}

PartialHeader PartialHeader::read(ByteReader& reader) {
  const Reduction op = stored_op(reader.value<std::uint8_t>());
  const DType type = stored_type(reader.value<std::uint8_t>());
  ReduceOptions options{.axes = axes_of(reader.value<std::uint16_t>())};
  Dims shape;
  for (int rank = reader.value<std::uint8_t>(); rank > 0; --rank)
    shape.push_back(reader.value<std::int64_t>());
  for (int count = reader.value<std::uint8_t>(); count > 0; --count) {
    const auto letters = reader.take(reader.value<std::uint8_t>());
    std::string name(reinterpret_cast<const char*>(letters.data()), letters.size());
    if (set_option(options, name, reader.value<std::uint64_t>())) continue;
    std::ranges::replace_if(name, [](char c) { return c < ' ' || c > '~'; }, '?');
    fail(ErrorKind::InvalidFormat, "it has the option `{}`, which this build lacks", name);
  }
  return {op, type, shape, options};
}

int PartialHeader::cut_axis() const { return std::countr_zero(reduced_.to_ulong()); }

Dims PartialHeader::shape(std::int64_t length) const {
  Dims dims = shape_;
  dims[cut_axis()] = length;
  return dims;
}

void PartialHeader::check_cut(std::int64_t offset, std::int64_t length) const {
  if (length == 0 || offset % block_ == 0) return;
  fail(ErrorKind::InvalidArgument,
       "{}: k is cut at {}, inside a block of {} terms, which cannot keep the bits; cut at a "
       "multiple of `block`, or name one that divides the cuts",
       to_string(op_), offset, block_);
}

ReduceOptions PartialHeader::options(Device device) const {
  ReduceOptions options{.axes = axes_of(reduced_)};
  for (const auto& [name, bits] : options_) set_option(options, name, bits);
  for_each_tensor_option(
      options, [&](const OptionInfo& /*option*/, TensorView& view) { view.device = device; });
  return options;
}

TensorView shape_only(DType type, const Dims& shape, Device device) {
  static constexpr std::int64_t anything = 0;
  return TensorView::contiguous(&anything, type, {}, device).broadcast_to(shape);
}

Reduction stored_op(std::uint64_t id) {
  if (id < all_ops().size()) return all_ops()[id];
  fail(ErrorKind::InvalidFormat, "it names op {}, which this build lacks", id);
}

DType stored_type(std::uint64_t id) {
  if (id < all_dtypes.size()) return all_dtypes[id];
  fail(ErrorKind::InvalidFormat, "it names type {}, which this build lacks", id);
}

Dims axes_of(AxisSet axes) {
  Dims list;
  for (int axis = 0; axis < max_rank; ++axis) {
    if (axes[axis]) list.push_back(axis);
  }
  return list;
}

std::vector<Field> fields_of(const PartialHeader& header) {
  const ReduceOptions options = header.options();
  std::vector<Field> fields{
      {"op", std::string(to_string(header.op()))},
      {"type", to_text(header.type())},
      {"exact", to_text(options.exact)},
      {"axes", to_text(options.axes)},
      options.exact
          ? Field{"the shape of the result", to_string(header.result_shape())}
          : Field{"shape, which may differ only along the outermost reduced axis (shown as -1)",
                  to_string(header.shape(-1))}};
  for_each_option(options, [&](const OptionInfo& option, const auto& value) {
    fields.push_back({option.name, to_text(value)});
  });
  return fields;
}

void require_same(std::string_view parties, std::string_view a_name, const std::vector<Field>& a,
                  std::string_view b_name, const std::vector<Field>& b) {
  const auto [left, right] = std::ranges::mismatch(a, b, {}, &Field::value, &Field::value);
  if (left == a.end() || right == b.end()) return;
  fail(ErrorKind::Mismatch, "{} disagree on {}: {} has {}, {} has {}", parties, left->name, a_name,
       left->value, b_name, right->value);
}

}  // namespace treefold::runtime
