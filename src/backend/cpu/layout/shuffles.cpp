#include "backend/cpu/layout/shuffles.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

namespace treefold::cpu {
namespace {

struct Element {
  std::int64_t to;
  std::int64_t from;
};

/// In the order of the destination.
std::vector<Element> elements_of(std::span<const CopyAxis> cell) {
  std::vector<Element> elements{{0, 0}};
  for (const CopyAxis& axis : cell) {
    const std::int64_t inner = std::ssize(elements);
    for (std::int64_t i = 0; i < inner * (axis.count - 1); ++i) {
      elements.push_back({elements[i].to + axis.to, elements[i].from + axis.from});
    }
  }
  std::ranges::sort(elements, {}, &Element::to);
  return elements;
}

std::optional<Shuffle> plan(std::span<const CopyAxis> cell, std::int64_t size) {
  Shuffle shuffle{};
  Shuffle::Move* move = nullptr;
  for (const auto& [to, from] : elements_of(cell)) {
    if (move == nullptr || to >= move->to + Shuffle::vector_bytes) {
      if (shuffle.count == std::ssize(shuffle.moves)) return std::nullopt;
      move = &shuffle.moves[shuffle.count++];
      move->to = to;
    }
    move->indices[to - move->to] = static_cast<std::uint8_t>(from / size);  // Its low byte.
    move->lanes |= 1U << ((to - move->to) / size);
    shuffle.lanes |= std::uint64_t{1} << (from / size);
    ++shuffle.elements;
  }
  return shuffle;
}

}  // namespace

// Planning takes as long as copying much of a tile, but tiles have few kinds of cell.
const Shuffle* shuffle_for(std::span<const CopyAxis> cell, std::int64_t size) {
  struct Entry {
    std::vector<CopyAxis> cell;
    std::int64_t size = 0;
    std::optional<Shuffle> shuffle;
  };
  thread_local std::vector<Entry> recent(8);
  thread_local std::size_t oldest = 0;
  auto found = std::ranges::find_if(recent, [&](const Entry& entry) {
    return entry.size == size && std::ranges::equal(entry.cell, cell);
  });
  if (found == recent.end()) {
    found = recent.begin() + static_cast<std::ptrdiff_t>(oldest++ % recent.size());
    *found = {{cell.begin(), cell.end()}, size, plan(cell, size)};
  }
  return found->shuffle ? &*found->shuffle : nullptr;
}

}  // namespace treefold::cpu
