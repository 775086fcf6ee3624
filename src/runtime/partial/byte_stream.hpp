// Little-endian numbers and dense tensors, to and from bytes.
#pragma once

#include <bit>
#include <cstddef>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "treefold/view.hpp"

namespace treefold::runtime {

static_assert(std::endian::native == std::endian::little);

template <typename T>
void write(std::vector<std::byte>& bytes, const T& value) {
  const std::size_t start = bytes.size();
  bytes.resize(start + sizeof value);
  std::memcpy(&bytes[start], &value, sizeof value);
}

/// Its methods throw `InvalidFormat` if too few bytes are left.
class ByteReader {
 public:
  explicit ByteReader(std::span<const std::byte> bytes) : rest_(bytes) {}

  std::size_t remaining() const { return rest_.size(); }

  void require(std::size_t count) const {
    if (count > rest_.size()) fail(ErrorKind::InvalidFormat, "it is cut short");
  }

  std::span<const std::byte> take(std::size_t count) {
    require(count);
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }

  template <typename T>
  T value() {
    T result{};
    std::memcpy(&result, take(sizeof(T)).data(), sizeof(T));
    return result;
  }

  /// A view of the next bytes.
  TensorView tensor(const TensorSpec& spec) {
    return TensorView::contiguous(take(spec.bytes()).data(), spec.dtype, spec.shape);
  }

 private:
  std::span<const std::byte> rest_;
};

}  // namespace treefold::runtime
