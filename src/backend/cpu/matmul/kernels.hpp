// The inner loops of matrix products, compiled once for each instruction set.
//
// Every lane of a vector is another column of the result, and k only ever runs forwards, so each
// result sees the steps of its chain in order. All elements are of the accumulator type.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu {

/// A matrix whose rows are dense.
struct Rows {
  std::byte* data = nullptr;
  std::int64_t stride = 0;  ///< In bytes.

  std::byte* row(std::int64_t index) const { return data + index * stride; }
};

/// `depth` more terms for each chain of `sums`. The columns come in *panels* of two vectors.
struct Product {
  Rows sums;
  Rows a;
  Rows b;                     ///< Its first panel.
  std::int64_t panel_stride;  ///< Bytes between the panels of b.
  std::int64_t rows;
  std::int64_t panels;
  std::int64_t depth;  ///< Only at the end of a chain may it cut a group short.
  bool resumes;        ///< Otherwise the chains start here, and `sums` is not read.
  /// For the group step: the bytes from an element of a or b to what `find_exponents` wrote for it.
  std::int64_t exponents = 0;
  /// For `fma` steps: `sums` is the result itself, so they are stored as `finish` would store them.
  bool finishes = false;
};

struct MatmulKernels {
  std::int64_t panel_width;  ///< In elements.
  std::int64_t rows;         ///< That `multiply` works on together.

  /// It paces the prefetcher by rows times depth for each panel.
  void (*multiply)(const Product& product, Prefetcher& prefetcher);

  /// The same for at most `most_streamed_rows`, where `b` has a row for each column of the result.
  /// It transposes them in registers. May be null.
  void (*multiply_transposed)(const Product& product) = nullptr;
  static constexpr std::int64_t most_streamed_rows = 4;

  /// Only the group step has one. It reads `count` elements of a, or of b's panels, and writes as
  /// many bytes at `to`.
  void (*find_exponents)(std::byte* to, const std::byte* from, std::int64_t count,
                         bool of_panels) = nullptr;

  /// left += right, for a whole number of panels.
  void (*join)(std::byte* left, const std::byte* right, std::int64_t count);

  /// to = sums + bias, if there is a bias. A NaN becomes canonical, and a float no larger than
  /// `vanishing` becomes +0.
  void (*finish)(std::byte* to, const std::byte* sums, const std::byte* bias, std::int64_t count,
                 double vanishing);
};

MatmulKernels fma_kernels(const InstructionSet& isa, DType accumulator);  ///< For integers too.
MatmulKernels group_kernels(const InstructionSet& isa, DType source);

}  // namespace treefold::cpu
