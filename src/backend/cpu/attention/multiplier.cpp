#include "backend/cpu/attention/multiplier.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backend/cpu/platform/memory.hpp"
#include "core/memory.hpp"

namespace treefold::cpu::attention {
namespace {

/// With no more rows than this, reading a factor where it lies costs less than packing it.
constexpr std::int64_t most_rows_in_place = 8;

template <typename Bits>
bool is_negative_zero(const std::byte* element) {
  Bits bits;
  std::memcpy(&bits, element, sizeof bits);
  return bits == Bits{1} << (8 * sizeof bits - 1);
}

}  // namespace

Scratch Scratch::allocate(bool with_exponents) const {
  Scratch scratch(element_size_);
  scratch.exponents_ = with_exponents ? used_ : 0;
  scratch.memory_ = thread_scratch(used_ + scratch.exponents_);
  return scratch;
}

std::byte* Scratch::take(std::int64_t bytes) {
  void* const taken = treefold::advance(memory_, used_);
  used_ += round_up(bytes, packet * element_size_);
  return static_cast<std::byte*>(taken);
}

/// The extra line keeps neighbours out of the same sets of the caches.
std::int64_t Scratch::stride(std::int64_t columns) const {
  return round_up(columns, packet) * element_size_ + cache_line;
}

Rows Scratch::take_rows(std::int64_t rows, std::int64_t columns) {
  return {take(rows * stride(columns)), stride(columns)};
}

void RightFactor::assign(const Matrix& source, std::int64_t depth, std::int64_t columns) {
  source_ = source;
  depth_ = depth;
  columns_ = columns;
  is_packed_ = false;
  is_finite_.reset();
}

Multiplier::Multiplier(const Setup& setup, Scratch& scratch, std::int64_t most_terms)
    : kernels_(setup.products),
      row_kernels_(setup.rows),
      size_(scratch.element_size()),
      exponents_(scratch.exponents()),
      visible_(make_factor(scratch, most_terms, std::max(setup.task.size, setup.task.value_size))) {
}

RightFactor Multiplier::make_factor(Scratch& scratch, std::int64_t depth,
                                    std::int64_t columns) const {
  return RightFactor(scratch.take(packed_bytes(depth, columns)));
}

void Multiplier::multiply(Rows sums, Rows a, RightFactor& b, Lengths lengths) {
  run({.sums = sums, .a = a, .rows = lengths.rows, .depth = lengths.depth, .resumes = false}, b,
      lengths.columns);
}

void Multiplier::add_visible(Rows sums, Rows a, RightFactor& b, Lengths lengths, bool has_hidden) {
  Product product{
      .sums = sums, .a = a, .rows = lengths.rows, .depth = lengths.depth, .resumes = true};
  // A zero times a finite value changes no chain.
  if (!has_hidden || is_finite(b)) return run(product, b, lengths.columns);
  product.rows = 1;
  for (std::int64_t row = 0; row < lengths.rows; ++row) {
    product.sums.data = sums.row(row);
    product.a.data = a.row(row);
    copy_visible(b, a.row(row), lengths.depth);
    run(product, visible_, lengths.columns);
  }
}

std::int64_t Multiplier::work(Lengths lengths) const {
  return lengths.rows * lengths.depth * ceil_div(lengths.columns, kernels_.panel_width);
}

void Multiplier::run(Product product, RightFactor& b, std::int64_t columns) {
  product.panels = ceil_div(columns, kernels_.panel_width);
  if (stream(product, b, columns)) return;
  pack(b);
  product.b = {b.panels_, kernels_.panel_width * size_};
  product.panel_stride = panel_stride(b.depth_);
  product.exponents = exponents_;
  if (exponents_ != 0) {
    kernels_.find_exponents(product.a.data + exponents_, product.a.data,
                            product.rows * product.a.stride / size_, /*of_panels=*/false);
  }
  kernels_.multiply(product, prefetcher_);
}

/// Multiplies with b where it lies, if that is possible and pays.
bool Multiplier::stream(Product product, const RightFactor& b, std::int64_t columns) {
  const Matrix& source = b.source_;
  const std::int64_t width = kernels_.panel_width;
  if (b.is_packed_ || product.rows > most_rows_in_place || columns % width != 0) return false;
  if (source.has_dense_rows()) {
    product.b = {source.data, source.row_stride};
    product.panel_stride = width * size_;
    kernels_.multiply(product, prefetcher_);
    return true;
  }
  if (!source.transposed().has_dense_rows() || kernels_.multiply_transposed == nullptr)
    return false;
  Product piece = product;
  piece.panels = 1;
  for (std::int64_t column = 0; column < columns; column += width) {
    piece.b = {source.from(0, column).data, source.column_stride};
    for (std::int64_t row = 0; row < product.rows; row += piece.rows) {
      piece.rows = std::min(MatmulKernels::most_streamed_rows, product.rows - row);
      piece.sums.data = product.sums.row(row) + column * size_;
      piece.a.data = product.a.row(row);
      prefetcher_.pace(piece.rows * piece.depth);
      kernels_.multiply_transposed(piece);
    }
  }
  return true;
}

void Multiplier::pack(RightFactor& b) const {
  if (std::exchange(b.is_packed_, true)) return;
  const std::int64_t width = kernels_.panel_width;
  for (std::int64_t column = 0; column < b.columns_; column += width) {
    std::byte* const panel = b.panels_ + column / width * panel_stride(b.depth_);
    b.source_.from(0, column).read_panel(panel, b.depth_, std::min(width, b.columns_ - column),
                                         width);
    if (exponents_ != 0) {
      kernels_.find_exponents(panel + exponents_, panel, b.depth_ * width, /*of_panels=*/true);
    }
  }
}

bool Multiplier::is_finite(RightFactor& b) const {
  if (b.is_finite_) return *b.is_finite_;
  pack(b);
  bool finite = true;
  for (std::int64_t panel = 0; panel < ceil_div(b.columns_, kernels_.panel_width); ++panel) {
    finite &= row_kernels_.are_finite(b.panels_ + panel * panel_stride(b.depth_),
                                      b.depth_ * kernels_.panel_width);
  }
  b.is_finite_ = finite;
  return finite;
}

/// Makes `visible_` a copy of the packed b, without the rows that this row of a hides.
void Multiplier::copy_visible(const RightFactor& b, const std::byte* a, std::int64_t depth) {
  const std::int64_t row_bytes = kernels_.panel_width * size_;
  const std::int64_t bytes = packed_bytes(b.depth_, b.columns_);
  const std::int64_t stride = panel_stride(b.depth_);
  const auto is_hidden =
      size_ == 4 ? is_negative_zero<std::uint32_t> : is_negative_zero<std::uint64_t>;
  visible_.assign(b.source_, b.depth_, b.columns_);
  visible_.is_packed_ = true;
  std::memcpy(visible_.panels_, b.panels_, bytes);
  for (std::int64_t k = 0; k < depth; ++k) {
    if (!is_hidden(a + k * size_)) continue;
    for (std::int64_t at = k * row_bytes; at < bytes; at += stride) {
      std::memset(visible_.panels_ + at, 0, row_bytes);
    }
  }
  if (exponents_ != 0) {
    kernels_.find_exponents(visible_.panels_ + exponents_, visible_.panels_, bytes / size_,
                            /*of_panels=*/true);
  }
}

std::int64_t Multiplier::panel_stride(std::int64_t depth) const {
  return round_up((depth + 1) * kernels_.panel_width, packet) * size_;
}

std::int64_t Multiplier::packed_bytes(std::int64_t depth, std::int64_t columns) const {
  return ceil_div(columns, kernels_.panel_width) * panel_stride(depth);
}

}  // namespace treefold::cpu::attention
