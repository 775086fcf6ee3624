// Moves pieces of operands, whatever their type and strides, to and from dense memory that holds
// the accumulator type. Bools stay as they are.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/matmul/conversion.hpp"

namespace treefold::cpu::attention {

/// How the elements of one operand move.
struct Mover {
  Mover(DType from, DType to, bool swaps_bytes, const InstructionSet& isa);

  std::int64_t from_size;
  std::int64_t to_size;
  CopyKernel copy_from;  ///< For elements of `from_size`.
  CopyKernel copy_to;
  Conversion conversion;
};

/// The elements from some row and column of a matrix onwards. Strides are in bytes.
struct Matrix {
  /// The most elements in a row that is read or written, and the most rows that are read.
  static constexpr std::int64_t longest = 256;

  std::byte* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  const Mover* mover = nullptr;

  Matrix from(std::int64_t row, std::int64_t column = 0) const;
  Matrix transposed() const { return {data, column_stride, row_stride, mover}; }

  /// Whether kernels can read its rows where they lie.
  bool has_dense_rows() const {
    return !mover->conversion.is_needed() && column_stride == mover->from_size;
  }

  /// These move the first `count` elements of its first row. Dense memory has room for a packet
  /// more.
  void read_row(std::byte* to, std::int64_t count) const;
  void write_row(std::byte* from, std::int64_t count) const;

  /// Reads `rows` rows of `columns` elements, and fills each up to `width` with zeros. `width` is
  /// at most a packet.
  void read_panel(std::byte* to, std::int64_t rows, std::int64_t columns, std::int64_t width) const;

  /// Queues its first rows and columns to be fetched, if its rows have no gaps.
  void queue(Prefetcher& prefetcher, std::int64_t rows, std::int64_t columns) const;
};

}  // namespace treefold::cpu::attention
