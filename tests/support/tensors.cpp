#include "support/tensors.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "core/memory.hpp"

namespace treefold::test {
namespace {

using reference::encode;

/// Draws elements as bits. It avoids the standard distributions, which differ between libraries.
class Generator {
 public:
  Generator(DType type, std::uint64_t seed, std::int64_t rarity)
      : type_(type), random_(seed), rarity_(std::max<std::int64_t>(rarity, 2)) {}

  std::uint64_t next(Values values) {
    switch (values) {
      case Values::Mixed: return mixed();
      case Values::Moderate: return signed_value(4 * fraction());
      case Values::NearOne: return is_float(type_) ? signed_value(near_one()) : any_bits() | 1;
      case Values::Ties: return signed_value(below(2));
      case Values::Sparse: return signed_value(below(rarity_) == 0 ? 1 : 0);
      case Values::Full: return below(rarity_) == 0 ? signed_value(0) : mixed() | 1;
      case Values::Special: return below(rarity_) == 0 ? special() : mixed();
      case Values::Tiny: return tiny();
      case Values::Huge: return huge();
      case Values::Spiky: return below(rarity_) == 0 ? huge() : mixed();
      case Values::Flat: return encode(type_, 1.7) + (below(rarity_) == 0 ? 1 : 0);
    }
    return 0;
  }

 private:
  int width() const { return 8 * size_of(type_); }
  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  std::uint64_t any_bits() { return random_() >> (64 - width()); }
  std::uint64_t any_sign() { return below(2) << (width() - 1); }
  Number fraction() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

  std::uint64_t signed_value(Number size) {
    const bool has_sign = is_float(type_) || is_signed_integer(type_);
    return encode(type_, has_sign && below(2) == 0 ? -size : size);
  }

  std::uint64_t mixed() {
    if (type_ == DType::Bool) return below(2) == 0 ? 0 : any_bits() | 0x10;
    if (!is_float(type_)) return any_bits();
    const Number significand = 1 + fraction();
    return signed_value(significand * (1U << below(20)) * 0x1p-14L);
  }

  // As often the reciprocal, so that a long product does not drift.
  Number near_one() {
    const Number size = 1 + fraction() / 6;
    return below(2) == 0 ? size : 1 / size;
  }

  std::uint64_t tiny() {
    const std::uint64_t least_normals = any_bits() >> (width() == 64 ? 11 : width() / 4 + 3);
    return least_normals | any_sign();
  }

  std::uint64_t huge() {
    return (encode(type_, INFINITY) - 1 - below(3ULL << dtype_info(type_).fraction_bits)) |
           any_sign();
  }

  std::uint64_t special() {
    const std::uint64_t infinity = encode(type_, INFINITY);
    const std::uint64_t nan = encode(type_, NAN);
    const std::uint64_t with_payload = infinity | any_bits() | 1;
    const std::array<std::uint64_t, 6> magnitudes{0, 1, infinity - 1, infinity, nan, with_payload};
    const std::uint64_t magnitude = magnitudes[below(magnitudes.size())];
    return magnitude ^ any_sign();
  }

  DType type_;
  std::mt19937_64 random_;
  std::int64_t rarity_;
};

TensorView bytes_at(const void* address, std::int64_t count, Device device) {
  return TensorView::contiguous(address, DType::UInt8, {count}, device);
}

}  // namespace

Tensor vector_of(DType type, const std::vector<Number>& values) {
  return from_numbers({type, {std::ssize(values)}}, values);
}

Values telling_values(Reduction op) {
  switch (op) {
    case Reduction::Prod:
    case Reduction::CumProd: return Values::NearOne;
    case Reduction::Any: return Values::Sparse;
    case Reduction::All: return Values::Full;
    case Reduction::CountNonzero: return Values::Ties;
    case Reduction::LogSumExp:
    case Reduction::LogProb:
    case Reduction::CrossEntropy:
    case Reduction::Softmax:
    case Reduction::LogSoftmax: return Values::Moderate;
    default: return Values::Mixed;
  }
}

Tensor random_tensor(const TensorSpec& spec, std::uint64_t seed, Values values,
                     std::int64_t rarity) {
  Generator generator(spec.dtype, seed, rarity);
  std::vector<std::uint64_t> bits(element_count(spec.shape));
  for (std::uint64_t& element : bits) element = generator.next(values);
  return from_bits(spec, bits);
}

std::string to_string(const Storage& storage) {
  std::string text;
  if (!storage.order.empty()) text += " order=" + to_string(storage.order);
  if (!storage.steps.empty()) text += " steps=" + to_string(storage.steps);
  if (storage.padding != 0) text += " padding=" + std::to_string(storage.padding);
  if (storage.offset != 0) text += " offset=" + std::to_string(storage.offset);
  if (storage.byte_swapped) text += " byte_swapped";
  return text;
}

TensorView lay_out(const TensorSpec& spec, const Storage& storage) {
  TensorView view = TensorView::contiguous(nullptr, spec.dtype, spec.shape);
  view.byte_swapped = storage.byte_swapped;
  std::int64_t extent = size_of(view.dtype);
  for (int depth = view.rank() - 1; depth >= 0; --depth) {
    const int axis = storage.order.empty() ? depth : static_cast<int>(storage.order[depth]);
    const std::int64_t step = storage.steps.empty() ? 1 : storage.steps[axis];
    view.byte_strides[axis] = extent * step;
    extent *= std::max<std::int64_t>(view.shape[axis] * std::abs(step), 1);
    if (depth == view.rank() - 1) extent += storage.padding;
  }
  return view;
}

Tensor store(const TensorView& values, const Storage& storage) {
  TensorView view = lay_out(values.spec(), storage);
  const ByteRange range = byte_range(view);
  const std::int64_t bytes = storage.offset + range.size();
  const Tensor memory = Tensor::empty({DType::UInt8, {bytes}});
  std::memset(memory.data(), 0xff, bytes);
  view.data = advance(memory.data(), storage.offset - range.begin);
  if (view.is_contiguous() && values.is_contiguous() && view.byte_swapped == values.byte_swapped) {
    std::memcpy(view.data, values.data, range.size());
  } else {
    reference::write_bits(view, read_bits(values));
  }
  return {memory.owner(), view};
}

Tensor place(const TensorView& view, Device device) {
  const ByteRange range = byte_range(view);
  const void* lowest = advance(view.data, range.begin);
  const auto offset = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(lowest) % 64);
  const Tensor memory = Tensor::empty({DType::UInt8, {offset + range.size()}}, device);
  copy(bytes_at(lowest, range.size(), {}),
       bytes_at(advance(memory.data(), offset), range.size(), device));
  TensorView placed = view;
  placed.data = advance(memory.data(), offset - range.begin);
  placed.device = device;
  return {memory.owner(), placed};
}

Tensor poisoned(const TensorSpec& spec, Device device) {
  const Tensor host = Tensor::empty(spec);
  std::memset(host.data(), poison, spec.bytes());
  return device == Device{} ? host : copy_to(host, device);
}

}  // namespace treefold::test
