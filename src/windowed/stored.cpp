// Statistics and differences of tensors in files, including those of foreign types: the types that
// a file format has and `DType` lacks. Kernels cannot read those, so plain loops do.
#include <algorithm>
#include <bit>
#include <cstring>

#include "core/fail.hpp"
#include "io/stored_tensor.hpp"
#include "treefold/audit.hpp"
#include "windowed/windows.hpp"

namespace treefold {
namespace {

/// Narrow floats are widened this many bytes at a time. The figures of the blocks are then joined,
/// so the size is fixed: the last digits would otherwise depend on the caller's windows.
constexpr std::int64_t decoded_block_bytes = std::int64_t{1} << 18;

template <int bits>
void decode(const std::uint8_t* codes, std::span<const float> values, std::span<float> decoded) {
  constexpr int per_byte = 8 / bits;
  const std::size_t bytes = decoded.size() / per_byte;
#pragma GCC unroll 8
  for (std::size_t byte = 0; byte < bytes; ++byte) {
    for (int i = 0; i < per_byte; ++i) {
      decoded[byte * per_byte + i] = values[codes[byte] >> (i * bits) & ((1U << bits) - 1)];
    }
  }
}

Statistics small_float_statistics(const TensorView& bytes, const io::ForeignSpec& foreign,
                                  const WindowOptions& windows) {
  const int bits = static_cast<int>(foreign.element_bits);
  std::vector<Statistics> blocks;
  std::vector<float> decoded;
  std::optional<Dims> first_bad;
  std::int64_t done = 0;
  for (windowed::FlatWindows block(bytes, {decoded_block_bytes}); block.next();) {
    const auto* codes = static_cast<const std::uint8_t*>(block.view().data);
    decoded.resize(block.view().size() * 8 / bits);
    (bits == 4 ? decode<4> : decode<8>)(codes, foreign.values, decoded);
    const Statistics& figures = blocks.emplace_back(
        statistics(TensorView::contiguous(decoded.data(), DType::Float32, {std::ssize(decoded)})));
    if (figures.first_bad && !first_bad) {
      first_bad = windowed::coordinates_of(done + (*figures.first_bad)[0], foreign.shape);
    }
    done += figures.elements;
    if (windows.on_progress) windows.on_progress(block.view().size());
  }
  Statistics total = total_of(blocks);
  total.first_bad = first_bad;
  return total;
}

/// Counts the elements that hold a differing bit, given the differing bytes in rising order.
class DifferingElements {
 public:
  DifferingElements(std::int64_t element_bits, const Dims& shape)
      : element_bits_(element_bits), shape_(shape) {}

  void add(std::int64_t byte, unsigned differing_bits) {
    for (; differing_bits != 0; differing_bits &= differing_bits - 1) {
      const std::int64_t bit = 8 * byte + std::countr_zero(differing_bits);
      if (bit < next_element_bit_) continue;
      const std::int64_t element = bit / element_bits_;
      if (result_.differing++ == 0) result_.first = windowed::coordinates_of(element, shape_);
      next_element_bit_ = (element + 1) * element_bits_;
    }
  }

  const Difference& result() const { return result_; }

 private:
  std::int64_t element_bits_;
  Dims shape_;
  std::int64_t next_element_bit_ = 0;
  Difference result_;
};

Tensor in_native_byte_order(const TensorView& words) {
  return words.byte_swapped ? copy_to(words, Device{}) : Tensor(nullptr, words);
}

Difference foreign_difference(const TensorView& a, const TensorView& b,
                              const io::ForeignSpec& foreign, const WindowOptions& windows) {
  // Where the size of an element is unknown, each byte counts as one, and one side may have more.
  const std::int64_t longer = std::max(a.spec().bytes(), b.spec().bytes());
  DifferingElements differing = foreign.element_bits > 0
                                    ? DifferingElements(foreign.element_bits, foreign.shape)
                                    : DifferingElements(8, {longer});
  std::int64_t done = 0;
  for (windowed::FlatWindows left(a, windows), right(b, windows); left.next() && right.next();) {
    const Tensor x = in_native_byte_order(left.view());
    const Tensor y = in_native_byte_order(right.view());
    const std::int64_t size = std::min(x.view().spec().bytes(), y.view().spec().bytes());
    if (std::memcmp(x.data(), y.data(), size) != 0) {
      for (std::int64_t i = 0; i < size; ++i) {
        differing.add(done + i, x.data<std::uint8_t>()[i] ^ y.data<std::uint8_t>()[i]);
      }
    }
    done += size;
    if (windows.on_progress) windows.on_progress(size);
  }
  for (; done < longer; ++done) differing.add(done, 1);
  return differing.result();
}

}  // namespace

std::optional<Statistics> statistics(const io::StoredTensor& x, const WindowOptions& windows) {
  const io::Entry& entry = x.impl().entry;
  const Tensor elements = io::copy_or_map(x);  // This also checks the CRC of an archive's text.
  if (!entry.foreign) return statistics(elements, windows);
  if (!entry.foreign->values.empty())
    return small_float_statistics(elements, *entry.foreign, windows);
  if (!entry.foreign->may_hold_floats) return std::nullopt;
  throw io::problem_in(x.file(), x.name(), *entry.refusal).error;
}

Difference difference(const io::StoredTensor& a, const io::StoredTensor& b,
                      const WindowOptions& windows) {
  if (a.type_name() != b.type_name() || a.is_foreign() != b.is_foreign() ||
      a.shape() != b.shape()) {
    fail(ErrorKind::InvalidArgument, "difference: cannot compare {} {} with {} {}", a.type_name(),
         to_string(a.shape()), b.type_name(), to_string(b.shape()));
  }
  const Tensor left = io::copy_or_map(a);
  const Tensor right = io::copy_or_map(b);
  if (!a.is_foreign()) return difference(left, right, windows);
  return foreign_difference(left, right, *a.impl().entry.foreign, windows);
}

}  // namespace treefold
