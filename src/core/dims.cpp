#include "treefold/dims.hpp"

#include "core/fail.hpp"

namespace treefold {
namespace {

void check_rank(std::size_t rank) {
  if (rank > max_rank) {
    fail(ErrorKind::InvalidArgument, "{} axes are more than the limit of {}", rank, max_rank);
  }
}

}  // namespace

Dims::Dims(std::span<const std::int64_t> values) : size_(static_cast<int>(values.size())) {
  check_rank(values.size());
  std::copy(values.begin(), values.end(), values_.begin());
}

Dims Dims::filled(int size, std::int64_t value) {
  Dims dims;
  for (int i = 0; i < size; ++i) dims.push_back(value);
  return dims;
}

void Dims::push_back(std::int64_t value) {
  check_rank(size_ + 1);
  values_[size_++] = value;
}

std::int64_t element_count(const Dims& shape) {
  std::int64_t count = 1;
  bool empty = false;
  bool overflow = false;
  for (const std::int64_t length : shape) {
    if (length < 0) {
      fail(ErrorKind::InvalidArgument, "shape {} has a negative length", to_string(shape));
    }
    empty |= length == 0;
    overflow |= __builtin_mul_overflow(count, length, &count);
  }
  if (overflow && !empty) {
    fail(ErrorKind::InvalidArgument, "shape {} has more elements than 64 bits can count",
         to_string(shape));
  }
  return count;
}

std::string to_string(const Dims& dims) {
  std::string text = "[";
  for (int i = 0; i < dims.size(); ++i) text += (i > 0 ? ", " : "") + std::to_string(dims[i]);
  return text + "]";
}

}  // namespace treefold
