#include "collective/announcement.hpp"

#include <fmt/core.h>

#include <array>
#include <string>

namespace treefold::collective {
namespace {

// A step of FNV-1a over words: sequences that differ in one place never collide.
std::uint64_t mix(std::uint64_t digest, std::int64_t value) {
  return (digest ^ (static_cast<std::uint64_t>(value) + 1)) * 0x100000001b3;
}

}  // namespace

std::string_view to_string(Collective collective) {
  constexpr std::array<std::string_view, 4> names{"all_reduce", "reduce_scatter", "all_gather",
                                                  "reduce_sharded"};
  return names.at(static_cast<std::size_t>(collective));
}

void Announcement::add(const TensorView& tensor) {
  if (tensors++ == 0) type = tensor.dtype;
  size += tensor.size();
  shapes_digest = mix(shapes_digest, tensor.rank());
  for (const std::int64_t length : tensor.shape) shapes_digest = mix(shapes_digest, length);
  types_digest = mix(types_digest, static_cast<std::int64_t>(tensor.dtype));
}

void Announcement::add_rank(std::int64_t rank) { ranks_digest = mix(ranks_digest, rank); }

std::vector<runtime::Field> fields_of(const Announcement& announcement) {
  const auto name = [](auto value) { return std::string(to_string(value)); };
  const auto digest = [](std::uint64_t value) { return fmt::format("digest {:016x}", value); };
  return {{"the collective", name(announcement.collective)},
          {"numerics version", std::to_string(announcement.numerics)},
          {"the number of tensors", std::to_string(announcement.tensors)},
          {"size", std::to_string(announcement.size)},
          {"type", name(announcement.type)},
          {"op", name(announcement.op)},
          {"order", name(announcement.order)},
          {"accumulator", name(announcement.accumulator)},
          {"algorithm", name(announcement.algorithm)},
          {"the shape of some tensor", digest(announcement.shapes_digest)},
          {"the type of some tensor", digest(announcement.types_digest)},
          {"the order of device_ids", digest(announcement.ranks_digest)}};
}

void require_same_as_first(std::string_view caller, const std::vector<runtime::Field>& first,
                           int rank, const std::vector<runtime::Field>& other) {
  runtime::require_same(fmt::format("{}: the ranks", caller), "rank 0", first,
                        fmt::format("rank {}", rank), other);
}

}  // namespace treefold::collective
