#include "reference/elements.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <new>
#include <stdexcept>

namespace treefold::reference {
namespace {

static_assert(std::endian::native == std::endian::little);

/// A float format of at most 16 bits. Magnitudes are the bits without the sign.
struct NarrowFormat {
  int fraction_bits;
  int bias;
  std::uint64_t greatest;  ///< The largest finite magnitude. The next is an infinity, or a NaN.
  std::uint64_t nan;
};

NarrowFormat narrow_format(DType type) {
  switch (type) {
    case DType::Float16: return {10, 15, 0x7bff, 0x7e00};
    case DType::BFloat16: return {7, 127, 0x7f7f, 0x7fc0};
    case DType::Float8E4M3FN: return {3, 7, 0x7e, 0x7f};
    default: return {2, 15, 0x7b, 0x7e};
  }
}

std::uint64_t sign_bit(DType type) { return 1ULL << (8 * size_of(type) - 1); }
std::uint64_t all_bits(DType type) { return sign_bit(type) * 2 - 1; }

Number decode_narrow(DType type, std::uint64_t bits) {
  const NarrowFormat format = narrow_format(type);
  const std::uint64_t magnitude = bits & ~sign_bit(type);
  if (magnitude > format.greatest + 1 || magnitude == format.nan) return NAN;
  const int field = std::max(static_cast<int>(magnitude >> format.fraction_bits), 1);
  const auto units = static_cast<double>(magnitude - ((field - 1) << format.fraction_bits));
  const Number value = magnitude > format.greatest
                           ? std::numeric_limits<Number>::infinity()
                           : std::ldexp(units, field - format.bias - format.fraction_bits);
  return bits == magnitude ? value : -value;
}

std::uint64_t encode_narrow(DType type, Number value) {
  const NarrowFormat format = narrow_format(type);
  if (std::isnan(value)) return format.nan;
  const Number size = std::min(std::abs(value), 0x1p200L);
  const int exponent = std::max(std::ilogb(size), 1 - format.bias);
  const auto units =
      static_cast<std::uint64_t>(std::rint(std::scalbn(size, format.fraction_bits - exponent)));
  const std::uint64_t magnitude = ((exponent + format.bias - 1) << format.fraction_bits) + units;
  return std::min(magnitude, format.greatest + 1) | (std::signbit(value) ? sign_bit(type) : 0);
}

std::uint64_t encode_integer(DType type, Number value) {
  if (std::isnan(value)) return 0;
  if (!is_signed_integer(type)) {
    return static_cast<std::uint64_t>(std::clamp<Number>(value, 0, all_bits(type)));
  }
  const Number limit = sign_bit(type);
  return static_cast<std::int64_t>(std::clamp(value, -limit, limit - 1)) & all_bits(type);
}

/// Calls `visit` with the address of each element, in row-major order.
template <typename Visit>
void for_each_address(const TensorView& view, int axis, std::int64_t offset, Visit& visit) {
  if (axis == view.rank()) return visit(static_cast<std::uint8_t*>(view.data) + offset);
  for (std::int64_t i = 0; i < view.shape[axis]; ++i) {
    for_each_address(view, axis + 1, offset + i * view.byte_strides[axis], visit);
  }
}

std::uint64_t in_order_of(const TensorView& view, std::uint64_t bits) {
  return view.byte_swapped ? __builtin_bswap64(bits) >> (64 - 8 * size_of(view.dtype)) : bits;
}

}  // namespace

Number decode(DType type, std::uint64_t bits) {
  if (type == DType::Float64) return std::bit_cast<double>(bits);
  if (type == DType::Float32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (is_float(type)) return decode_narrow(type, bits);
  if (type == DType::Bool) return bits != 0 ? 1 : 0;
  if (is_signed_integer(type) && (bits & sign_bit(type)) != 0) {
    return static_cast<std::int64_t>(bits | ~all_bits(type));
  }
  return bits;
}

std::uint64_t encode(DType type, Number value) {
  if (type == DType::Float64) {
    if (std::isnan(value)) return 0x7ff8000000000000;
    return std::bit_cast<std::uint64_t>(static_cast<double>(value));
  }
  if (type == DType::Float32) {
    return std::isnan(value) ? 0x7fc00000 : std::bit_cast<std::uint32_t>(static_cast<float>(value));
  }
  if (type == DType::Bool) return value != 0 ? 1 : 0;
  return is_float(type) ? encode_narrow(type, value) : encode_integer(type, value);
}

std::vector<std::uint64_t> read_bits(const TensorView& view) {
  if (view.device != Device{}) throw std::logic_error("the reference reads host memory only");
  std::vector<std::uint64_t> all;
  all.reserve(view.size());
  auto read = [&, size = size_of(view.dtype)](const std::uint8_t* address) {
    std::uint64_t bits = 0;
    for (int i = 0; i < size; ++i) bits |= std::uint64_t{address[i]} << (8 * i);
    all.push_back(in_order_of(view, bits));
  };
  if (view.size() > 0) for_each_address(view, 0, 0, read);
  return all;
}

void write_bits(const TensorView& view, const std::vector<std::uint64_t>& bits) {
  if (std::ssize(bits) != view.size()) throw std::logic_error("the values do not fit the shape");
  auto write = [&, next = bits.begin()](std::uint8_t* address) mutable {
    const std::uint64_t ordered = in_order_of(view, *next++);
    std::memcpy(address, &ordered, size_of(view.dtype));
  };
  if (!bits.empty()) for_each_address(view, 0, 0, write);
}

std::vector<Number> read_numbers(const TensorView& view) {
  std::vector<Number> values;
  values.reserve(view.size());
  for (const std::uint64_t bits : read_bits(view)) values.push_back(decode(view.dtype, bits));
  return values;
}

Tensor from_bits(const TensorSpec& spec, const std::vector<std::uint64_t>& bits) {
  constexpr std::align_val_t alignment{64};
  const std::shared_ptr<void> memory(operator new(spec.bytes(), alignment),
                                     [](void* data) { operator delete(data, alignment); });
  const Tensor tensor(memory, TensorView::contiguous(memory.get(), spec.dtype, spec.shape));
  write_bits(tensor, bits);
  return tensor;
}

Tensor from_numbers(const TensorSpec& spec, const std::vector<Number>& values) {
  std::vector<std::uint64_t> bits;
  bits.reserve(values.size());
  for (const Number value : values) bits.push_back(encode(spec.dtype, value));
  return from_bits(spec, bits);
}

}  // namespace treefold::reference
