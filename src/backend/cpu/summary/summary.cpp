#include "backend/cpu/summary/summary.hpp"

#include <algorithm>
#include <ranges>

namespace treefold::cpu {

void Tally::add(const Tally& other) {
  least_key = std::min(least_key, other.least_key);
  greatest_key = std::max(greatest_key, other.greatest_key);
  zeros += other.zeros;
  nans += other.nans;
  first_bad = std::min(first_bad, other.first_bad);
}

std::uint64_t bits_of_key(DType type, std::uint64_t key) {
  const std::uint64_t sign = std::uint64_t{1} << (8 * size_of(type) - 1);
  if (is_float(type) && key < sign) return key ^ (sign | (sign - 1));
  return is_float(type) || is_signed_integer(type) ? key ^ sign : key;
}

void SubtreeStack::append(const SubtreeStack& next) {
  for (const Subtree& subtree : next.subtrees_) {
    // Each is as long as its alignment and the rest of the range allow.
    const std::int64_t limits = end_ | floor_pow2(next.end_ - end_);
    push(subtree, limits & -limits);
  }
}

Subtree SubtreeStack::root() const {
  Subtree right{};
  for (const Subtree& left : subtrees_ | std::views::reverse) right = combine(left, right);
  return right;
}

}  // namespace treefold::cpu
