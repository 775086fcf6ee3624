#include "program/parallel/block_shares.hpp"

#include <algorithm>

#include "core/integers.hpp"

namespace treefold::program {

std::int64_t block_for_split(std::int64_t k, int chips, std::int64_t unit, std::int64_t longest) {
  constexpr std::int64_t fewest_blocks = 8;
  const std::int64_t blocks =
      ceil_pow2(std::max({fewest_blocks, std::int64_t{chips}, ceil_div(k, longest)}));
  return std::max(unit, round_up(ceil_div(k, blocks), unit));
}

std::vector<std::int64_t> share_blocks(std::int64_t blocks, int chips, FoldOrder order) {
  std::vector<std::int64_t> shares{blocks};
  if (chips > 1 && blocks > 1) {
    // The all-reduce's last addition can stand for the tree's last.
    const bool is_tree = order == FoldOrder::Tree;
    const int left_chips = is_tree ? static_cast<int>(ceil_pow2(chips) / 2) : chips - 1;
    const std::int64_t left_blocks = ceil_pow2(blocks) / 2;
    shares = share_blocks(left_blocks, left_chips, order);
    const auto right = share_blocks(blocks - left_blocks, chips - left_chips, order);
    shares.insert(shares.end(), right.begin(), right.end());
    // But a few chips on the right would then get as much work as many on the left.
    if (is_tree) {
      const auto left_alone = share_blocks(blocks, left_chips, order);
      if (std::ranges::max(left_alone) < std::ranges::max(shares)) shares = left_alone;
    }
  }
  shares.resize(chips);
  return shares;
}

}  // namespace treefold::program
