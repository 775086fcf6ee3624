// Attention's matrix products, on the kernels of `matmul`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "backend/cpu/attention/setup.hpp"

namespace treefold::cpu::attention {

/// Hands out a thread's scratch memory. A worker is first built on a `Scratch` that has none, to
/// measure what it takes.
class Scratch {
 public:
  explicit Scratch(std::int64_t element_size) : element_size_(element_size) {}

  /// One with as much memory as this has handed out, and if asked as much again behind it.
  Scratch allocate(bool with_exponents) const;

  std::byte* take(std::int64_t bytes);
  Rows take_rows(std::int64_t rows, std::int64_t columns);

  /// The bytes between rows of this many columns.
  std::int64_t stride(std::int64_t columns) const;
  std::int64_t element_size() const { return element_size_; }
  std::int64_t exponents() const { return exponents_; }  ///< As in `Product`.

 private:
  std::int64_t element_size_;
  std::byte* memory_ = nullptr;
  std::int64_t used_ = 0;
  std::int64_t exponents_ = 0;
};

/// The right factor of some products. It is packed into panels when one first needs that.
class RightFactor {
 public:
  void assign(const Matrix& source, std::int64_t depth, std::int64_t columns);

 private:
  friend class Multiplier;
  explicit RightFactor(std::byte* panels) : panels_(panels) {}

  std::byte* panels_;
  Matrix source_;
  std::int64_t depth_ = 0;
  std::int64_t columns_ = 0;
  bool is_packed_ = false;
  std::optional<bool> is_finite_;
};

/// The lengths of a product, which may take only the first rows and columns of its right factor.
struct Lengths {
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
};

/// Left factors lie in the scratch memory, and sums have room up to a whole packet in each row.
class Multiplier {
 public:
  /// `most_terms` bounds the depth of the right factors of `add_visible`.
  Multiplier(const Setup& setup, Scratch& scratch, std::int64_t most_terms);

  RightFactor make_factor(Scratch& scratch, std::int64_t depth, std::int64_t columns) const;

  /// sums = a b
  void multiply(Rows sums, Rows a, RightFactor& b, Lengths lengths);

  /// Continues the chains in `sums` with the terms of a b, except for those in which a is -0.
  /// Without `has_hidden` there are none such.
  void add_visible(Rows sums, Rows a, RightFactor& b, Lengths lengths, bool has_hidden);

  /// The products drive it, by `work`.
  Prefetcher& prefetcher() { return prefetcher_; }
  std::int64_t work(Lengths lengths) const;

 private:
  void run(Product product, RightFactor& b, std::int64_t columns);
  bool stream(Product product, const RightFactor& b, std::int64_t columns);
  void pack(RightFactor& b) const;
  bool is_finite(RightFactor& b) const;
  void copy_visible(const RightFactor& b, const std::byte* a, std::int64_t depth);
  std::int64_t panel_stride(std::int64_t depth) const;
  std::int64_t packed_bytes(std::int64_t depth, std::int64_t columns) const;

  const MatmulKernels& kernels_;
  const RowKernels& row_kernels_;
  std::int64_t size_;  ///< Of an accumulator.
  std::int64_t exponents_;
  RightFactor visible_;  ///< Another factor, with zeros for the terms that one row hides.
  Prefetcher prefetcher_;
};

}  // namespace treefold::cpu::attention
