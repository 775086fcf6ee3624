// A running sum that is never rounded until it is read. For arrays of sums, see `exact` in
// `ReduceOptions`.
#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>

#include "treefold/options.hpp"

namespace treefold {

/// It starts at 0, lives on the host, and takes about 1 KB. Terms of all types, and products, may
/// be mixed in any order. `Group::all_reduce` adds up the sums of many ranks.
///
/// Like a number, it may be read by many threads at once but changed by only one. A method that
/// throws leaves it as it was.
class ExactSum {
 public:
  struct Impl;

  ExactSum();
  ExactSum(const ExactSum& other);
  ExactSum& operator=(const ExactSum& other);
  ~ExactSum();

  void add(double term);
  void add_product(double a, double b);

  /// Adds every element of `x`, which may lie on any device, or with `options.other` every product.
  /// `where`, `skip_nan` and the options that say how a call runs apply as they do to `sum` and
  /// `dot`.
  void add(const TensorView& x, const ReduceOptions& options = {});

  /// Throws if there would be 2^63 terms or more.
  void merge(const ExactSum& other);

  /// The terms that were added and not skipped.
  std::int64_t count() const;

  /// Rounded once to `T`, which is `float` or `double`. The mean of no terms is NaN.
  template <typename T = double>
  T sum() const {
    return rounded<T>(/*divides=*/false);
  }
  template <typename T = double>
  T mean() const {
    return rounded<T>(/*divides=*/true);
  }

  Impl& impl() { return *impl_; }

 private:
  template <typename T>
  T rounded(bool divides) const {
    static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>);
    T result = 0;
    round_to(&result, std::is_same_v<T, float> ? DType::Float32 : DType::Float64, divides);
    return result;
  }

  void round_to(void* result, DType type, bool divides) const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace treefold
