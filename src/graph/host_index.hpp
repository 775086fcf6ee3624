// Reads and checks the offsets or ids of segments, where they are in host memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "treefold/view.hpp"

namespace treefold::graph {

/// One axis of integers, of any type, stride and byte order.
class HostIndex {
 public:
  explicit HostIndex(const TensorView& view) : view_(view) {}

  /// Whether it is an array of int64 as it lies.
  bool is_plain() const;

  /// Entries from `first`, where they lie if it is plain, and otherwise converted into `buffer`.
  const std::int64_t* read(std::int64_t first, std::span<std::int64_t> buffer) const;

  /// Calls `visit(first, entries)` for consecutive parts of the entries from `begin` to `end`.
  template <typename Visit>
  void for_each_part(std::int64_t begin, std::int64_t end, Visit visit) const {
    std::array<std::int64_t, 1024> buffer;
    for (std::int64_t first = begin; first < end; first += std::ssize(buffer)) {
      const auto count = static_cast<std::size_t>(std::min(end - first, std::ssize(buffer)));
      visit(first, std::span(read(first, std::span(buffer).first(count)), count));
    }
  }

  /// These throw unless the entries from `begin` to `end` are valid: offsets into an axis of
  /// `length`, or ids of so many `segments`.
  void check_offsets(std::int64_t begin, std::int64_t end, std::int64_t length) const;
  void check_ids(std::int64_t begin, std::int64_t end, std::int64_t segments) const;

  [[noreturn]] void refuse_id(std::int64_t place, std::int64_t segments) const;

 private:
  std::int64_t at(std::int64_t place) const;
  std::string text_at(std::int64_t place) const;

  TensorView view_;
};

}  // namespace treefold::graph
