// Whether a host tensor is sound, and how it differs from another. Each takes one pass, in windows.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <variant>

#include "treefold/io.hpp"
#include "treefold/view.hpp"
#include "treefold/windowed.hpp"

namespace treefold {

/// A number that has lost no digits: a float of any type, or an integer.
using Scalar = std::variant<double, std::int64_t, std::uint64_t>;

struct Statistics {
  /// `mean`, `std` and `norm` are accumulated in float64, along the canonical tree.
  struct Finite {
    Scalar min;
    Scalar max;
    Scalar absmax;
    double mean = 0;
    double std = 0;  ///< With a correction of 0.
    double norm = 0;

    friend bool operator==(const Finite&, const Finite&) = default;
  };

  std::int64_t elements = 0;
  std::int64_t nans = 0;
  std::int64_t infinities = 0;
  std::int64_t zeros = 0;         ///< Of either sign.
  std::optional<Finite> finite;   ///< Over the finite elements, if there are any.
  std::optional<Dims> first_bad;  ///< The first NaN or infinity in row-major order.

  friend bool operator==(const Statistics&, const Statistics&) = default;
};

/// It uses up to `num_threads()` threads, and no figure depends on how many.
Statistics statistics(const TensorView& x, const WindowOptions& windows = {});

/// The same for a tensor in a file, which may also be a foreign float of 8 or 4 bits. Returns
/// nothing for text and dates. Throws on other foreign types, since they may hide a NaN.
std::optional<Statistics> statistics(const io::StoredTensor& x, const WindowOptions& windows = {});

/// The statistics of several tensors taken together, without a `first_bad`.
Statistics total_of(std::span<const Statistics> parts);

struct Difference {
  std::int64_t differing = 0;  ///< The elements whose bits differ.
  std::optional<Dims> first;   ///< The first of them in row-major order.
  std::int64_t with_nan = 0;   ///< Those of them with a NaN on either side.

  /// The largest distances among the rest: absolute, and in steps from one value of the type to the
  /// next. -0 and +0 are no step apart.
  Scalar max_abs;
  std::uint64_t max_ulp = 0;

  friend bool operator==(const Difference&, const Difference&) = default;
};

/// The two must have one type and shape, and may differ in strides and byte order.
Difference difference(const TensorView& a, const TensorView& b, const WindowOptions& windows = {});

/// The same for tensors in files. Of a foreign type it gives only `differing` and `first`, which
/// count bytes where the size of an element is unknown.
Difference difference(const io::StoredTensor& a, const io::StoredTensor& b,
                      const WindowOptions& windows = {});

}  // namespace treefold
