#include "reference/matmul.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "reference/rows.hpp"

namespace treefold::reference {
namespace {

using enum DType;

int exponent(double x, int least) { return std::max(std::ilogb(x), least); }

/// Cuts toward zero to a multiple of 2^place.
double cut(double x, int place) { return std::ldexp(std::trunc(std::ldexp(x, -place)), place); }

/// Every value here is exact in a double.
double group_step(double c, Terms a, Terms b, int least) {
  std::vector<double> terms{c};
  int top = std::max(-133, c == 0 ? -133 : exponent(c, -126));
  double plain = c;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const auto x = static_cast<double>(a[i]);
    const auto y = static_cast<double>(b[i]);
    plain += terms.emplace_back(x * y);
    if (x * y != 0 && std::isfinite(x * y)) {
      top = std::max(top, exponent(x, least) + exponent(y, least));
    }
  }
  if (!std::isfinite(plain)) return plain;
  double sum = 0;
  for (const double term : terms) sum += cut(term, top - 25);
  if (std::abs(sum) >= 0x1p128) return sum * INFINITY;
  return sum == 0 ? 0 : cut(sum, exponent(sum, -126) - 23) + 0.0;
}

}  // namespace

template <typename Float>
Float continue_chain(Float c, Terms a, Terms b, DType type, bool in_groups) {
  for (std::size_t k = 0; k < a.size(); k += in_groups ? 16 : 1) {
    const std::size_t count = std::min<std::size_t>(16, a.size() - k);
    c = in_groups ? static_cast<Float>(group_step(c, a.subspan(k, count), b.subspan(k, count),
                                                  type == Float16 ? -14 : -126))
                  : std::fma(static_cast<Float>(a[k]), static_cast<Float>(b[k]), c);
  }
  return c;
}

template float continue_chain(float, Terms, Terms, DType, bool);
template double continue_chain(double, Terms, Terms, DType, bool);

namespace {

template <typename Float>
Number float_product(Terms a, Terms b, Number bias, DType type, const ReduceOptions& options) {
  const bool in_groups =
      (type == Float16 || type == BFloat16) && sizeof(Float) == 4 && !options.accumulate;
  const auto block = static_cast<std::size_t>(options.block.value_or(in_groups ? 16384 : 512));
  std::vector<Float> chains;
  for (std::size_t k = 0; k < a.size(); k += block) {
    const std::size_t count = std::min(block, a.size() - k);
    chains.push_back(
        continue_chain<Float>(0, a.subspan(k, count), b.subspan(k, count), type, in_groups));
  }
  return (chains.empty() ? 0 : tree(chains, std::plus<>())) + static_cast<Float>(bias);
}

std::uint64_t result_bits(Terms a, Terms b, Number bias, DType type, DType result,
                          const ReduceOptions& options) {
  if (!is_float(result)) {
    std::uint64_t sum = wrap(bias);
    for (std::size_t k = 0; k < a.size(); ++k) sum += wrap(a[k]) * wrap(b[k]);
    return sum & (~0ULL >> (64 - 8 * size_of(result)));
  }
  const bool is_wide =
      !is_float(type) || type == Float64 || result == Float64 || options.accumulate == Float64;
  const Number sum = is_wide ? float_product<double>(a, b, bias, type, options)
                             : float_product<float>(a, b, bias, type, options);
  return round_to(result, sum) == 0 ? 0 : encode(result, sum);
}

DType default_result(DType type) {
  if (is_float(type)) return size_of(type) == 1 ? Float32 : type;
  return is_signed_integer(type) || type == Bool ? Int64 : UInt64;
}

Dims joined(Dims batch, const Dims& rest) {
  for (const std::int64_t length : rest) batch.push_back(length);
  return batch;
}

/// The elements of each vector along k, for each matrix of the batch.
std::vector<Number> vectors_of(TensorView view, const Dims& batch, bool are_columns) {
  const int rank = view.rank();
  if (are_columns && rank > 1) {
    std::swap(view.shape[rank - 2], view.shape[rank - 1]);
    std::swap(view.byte_strides[rank - 2], view.byte_strides[rank - 1]);
  }
  return read_numbers(
      view.broadcast_to(joined(batch, {rank > 1 ? view.shape[rank - 2] : 1, view.shape.back()})));
}

}  // namespace

Tensor matmul(const TensorView& a, const TensorView& b, const ReduceOptions& options) {
  Dims batch = Dims::filled(std::max({a.rank(), b.rank(), 2}) - 2, 1);
  for (const TensorView& view : {a, b}) {
    for (int i = 1; i <= view.rank() - 2; ++i) {
      const std::int64_t length = view.shape[view.rank() - 2 - i];
      if (length != 1) batch[batch.size() - i] = length;
    }
  }
  const std::int64_t m = a.rank() > 1 ? a.shape[a.rank() - 2] : 1;
  const std::int64_t n = b.rank() > 1 ? b.shape.back() : 1;
  const std::int64_t k = a.shape.back();
  TensorSpec spec{options.dtype.value_or(default_result(a.dtype)), batch};
  if (a.rank() > 1) spec.shape.push_back(m);
  if (b.rank() > 1) spec.shape.push_back(n);

  const std::vector<Number> rows = vectors_of(a, batch, false);
  const std::vector<Number> columns = vectors_of(b, batch, true);
  std::vector<Number> bias(element_count(spec.shape));
  if (options.bias) bias = read_numbers(options.bias->broadcast_to(spec.shape));
  std::vector<std::uint64_t> bits;
  for (std::int64_t i = 0; i < std::ssize(bias); ++i) {
    bits.push_back(result_bits(Terms(rows).subspan(i / n * k, k),
                               Terms(columns).subspan((i / n / m * n + i % n) * k, k), bias[i],
                               a.dtype, spec.dtype, options));
  }
  return from_bits(spec, bits);
}

}  // namespace treefold::reference
