#include "backend/cpu/attention/matrix.hpp"

#include <array>
#include <cstring>

#include "core/memory.hpp"

namespace treefold::cpu::attention {
namespace {

/// Holds elements in their operand's type.
template <std::int64_t count>
struct alignas(cache_line) Unconverted {
  std::array<std::byte, count * sizeof(double)> bytes;
};

}  // namespace

Mover::Mover(DType from, DType to, bool swaps_bytes, const InstructionSet& isa)
    : from_size(size_of(from)),
      to_size(size_of(to)),
      copy_from(isa.copy(size_of(from))),
      copy_to(isa.copy(size_of(to))),
      conversion(from, to, swaps_bytes, isa) {}

Matrix Matrix::from(std::int64_t row, std::int64_t column) const {
  // An operand with no elements may have no address.
  void* const element = treefold::advance(data, row * row_stride + column * column_stride);
  return {static_cast<std::byte*>(element), row_stride, column_stride, mover};
}

void Matrix::read_row(std::byte* to, std::int64_t count) const {
  if (count == 0) return;
  Unconverted<longest> unconverted;
  Prefetcher idle;
  std::byte* const copied = mover->conversion.is_needed() ? unconverted.bytes.data() : to;
  mover->copy_from(copied, data, {count, mover->from_size, column_stride}, {1, 0, 0}, idle);
  if (copied != to) mover->conversion.run(to, copied, count);
}

void Matrix::write_row(std::byte* from, std::int64_t count) const {
  if (count == 0) return;
  Unconverted<longest> converted;
  Prefetcher idle;
  std::byte* const copied = mover->conversion.is_needed() ? converted.bytes.data() : from;
  if (copied != from) mover->conversion.run(copied, from, count);
  mover->copy_to(data, copied, {count, column_stride, mover->to_size}, {1, 0, 0}, idle);
}

void Matrix::read_panel(std::byte* to, std::int64_t rows, std::int64_t columns,
                        std::int64_t width) const {
  if (rows == 0) return;
  Unconverted<longest * packet> unconverted;
  Prefetcher idle;
  const std::int64_t size = mover->from_size;
  std::byte* const copied = mover->conversion.is_needed() ? unconverted.bytes.data() : to;
  if (columns < width) std::memset(copied, 0, rows * width * size);
  mover->copy_from(copied, data, {columns, size, column_stride}, {rows, width * size, row_stride},
                   idle);
  if (copied != to) mover->conversion.run(to, copied, rows * width);
}

void Matrix::queue(Prefetcher& prefetcher, std::int64_t rows, std::int64_t columns) const {
  const std::int64_t bytes = columns * mover->from_size;
  if (rows == 0 || columns == 0 || column_stride != mover->from_size) return;
  if (row_stride == bytes) {
    prefetcher.add(data, rows * bytes, 1, 0);
  } else {
    prefetcher.add(data, bytes, rows, row_stride);
  }
}

}  // namespace treefold::cpu::attention
