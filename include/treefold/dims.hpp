#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "treefold/error.hpp"

namespace treefold {

/// The most axes that a tensor may have.
inline constexpr int max_rank = 16;

/// A shape, strides or a list of axes: up to `max_rank` integers, held without allocating.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values)
      : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const std::int64_t> values);

  static Dims filled(int size, std::int64_t value);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }

  std::int64_t& operator[](int index) { return values_[index]; }
  std::int64_t operator[](int index) const { return values_[index]; }
  std::int64_t& back() { return values_[size_ - 1]; }
  std::int64_t back() const { return values_[size_ - 1]; }

  std::int64_t* begin() { return values_.data(); }
  std::int64_t* end() { return values_.data() + size_; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return values_.data() + size_; }

  /// Throws if the result would be longer than `max_rank`.
  void push_back(std::int64_t value);

  friend bool operator==(const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<std::int64_t, max_rank> values_{};
  int size_ = 0;
};

/// The number of elements of a shape. Throws on a negative length, or if the count overflows.
std::int64_t element_count(const Dims& shape);

/// "[4, 8]".
std::string to_string(const Dims& dims);

}  // namespace treefold
