#include "graph/host_index.hpp"

#include <bit>
#include <cstring>

#include "core/fail.hpp"
#include "core/memory.hpp"

namespace treefold::graph {
namespace {

template <typename Integer>
void widen_entries(const TensorView& view, std::int64_t first, std::span<std::int64_t> to) {
  const std::int64_t stride = view.byte_strides[0];
  const bool is_swapped = view.byte_swapped;
  const void* from = advance(view.data, first * stride);
  for (std::int64_t& entry : to) {
    std::array<std::byte, sizeof(Integer)> bytes;
    std::memcpy(bytes.data(), from, bytes.size());
    if (is_swapped) std::ranges::reverse(bytes);
    entry = std::bit_cast<Integer>(bytes);
    from = advance(from, stride);
  }
}

}  // namespace

bool HostIndex::is_plain() const {
  return size_of(view_.dtype) == 8 && view_.byte_strides[0] == 8 && !view_.byte_swapped &&
         alignment_of(view_.data) >= 8;
}

const std::int64_t* HostIndex::read(std::int64_t first, std::span<std::int64_t> buffer) const {
  if (is_plain()) return static_cast<const std::int64_t*>(view_.data) + first;
  switch (view_.dtype) {
    case DType::Int8: widen_entries<std::int8_t>(view_, first, buffer); break;
    case DType::UInt8: widen_entries<std::uint8_t>(view_, first, buffer); break;
    case DType::Int16: widen_entries<std::int16_t>(view_, first, buffer); break;
    case DType::UInt16: widen_entries<std::uint16_t>(view_, first, buffer); break;
    case DType::Int32: widen_entries<std::int32_t>(view_, first, buffer); break;
    case DType::UInt32: widen_entries<std::uint32_t>(view_, first, buffer); break;
    default: widen_entries<std::int64_t>(view_, first, buffer);
  }
  return buffer.data();
}

std::int64_t HostIndex::at(std::int64_t place) const {
  std::int64_t entry = 0;
  return *read(place, {&entry, 1});
}

/// A uint64 beyond the range of int64 is read as a negative number, and so is refused.
std::string HostIndex::text_at(std::int64_t place) const {
  if (is_signed_integer(view_.dtype)) return std::to_string(at(place));
  return std::to_string(static_cast<std::uint64_t>(at(place)));
}

void HostIndex::check_offsets(std::int64_t begin, std::int64_t end, std::int64_t length) const {
  const auto refuse = [&](std::int64_t place) {
    if (at(place) < 0 || at(place) > length) {
      fail(ErrorKind::InvalidArgument,
           "segment_reduce: offsets[{}] is {}, but the axis has {} elements; use 0 to {}", place,
           text_at(place), length, length);
    }
    fail(ErrorKind::InvalidArgument,
         "segment_reduce: offsets[{}] is {}, after {}; offsets must not decrease", place,
         text_at(place), text_at(place - 1));
  };
  for_each_part(begin, end, [&](std::int64_t first, std::span<const std::int64_t> offsets) {
    std::int64_t least = first == 0 ? 0 : at(first - 1);
    for (const std::int64_t& offset : offsets) {
      if (offset < least || offset > length) refuse(first + (&offset - offsets.data()));
      least = offset;
    }
  });
}

void HostIndex::check_ids(std::int64_t begin, std::int64_t end, std::int64_t segments) const {
  for_each_part(begin, end, [&](std::int64_t first, std::span<const std::int64_t> ids) {
    for (const std::int64_t& id : ids) {
      if (id < 0 || id >= segments) refuse_id(first + (&id - ids.data()), segments);
    }
  });
}

void HostIndex::refuse_id(std::int64_t place, std::int64_t segments) const {
  fail(ErrorKind::InvalidArgument,
       "segment_reduce: ids[{}] is {}, but an id must be at least 0 and less than `segments`, {}",
       place, text_at(place), segments);
}

}  // namespace treefold::graph
