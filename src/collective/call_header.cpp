#include "collective/call_header.hpp"

#include <fmt/core.h>

#include <array>
#include <string>

namespace treefold::collective {
namespace {

// One step of the FNV-1a hash, on a whole word. Each step is invertible, so two sequences that
// differ in only one place never get the same digest.
std::uint64_t mix(std::uint64_t digest, std::int64_t value) {
  return (digest ^ (static_cast<std::uint64_t>(value) + 1)) * 0x100000001b3;
}

}  // namespace

std::string_view to_string(Collective collective) {
  constexpr std::array names{"all_reduce",
                             "reduce_scatter",
                             "all_gather",
                             "reduce_sharded",
                             "sharded_gradients",
                             "run_as_rank",
                             "all_reduce of exact sums",
                             "refuse"};
  return names.at(static_cast<std::size_t>(collective));
}

void CallHeader::add(const TensorView& tensor) {
  if (tensors++ == 0) type = tensor.dtype;
  size += tensor.size();
  shapes_digest = mix(shapes_digest, tensor.rank());
  for (const std::int64_t length : tensor.shape) shapes_digest = mix(shapes_digest, length);
  types_digest = mix(types_digest, static_cast<std::int64_t>(tensor.dtype));
}

void CallHeader::add_rank(std::int64_t rank) { ranks_digest = mix(ranks_digest, rank); }

std::vector<runtime::Field> fields_of(const CallHeader& header) {
  const auto name = [](auto value) { return std::string(to_string(value)); };
  const auto digest = [](std::uint64_t value) { return fmt::format("digest {:016x}", value); };
  return {{"the collective", name(header.collective)},
          {"numerics version", std::to_string(header.numerics)},
          {"the number of tensors", std::to_string(header.tensors)},
          {"size", std::to_string(header.size)},
          {"type", name(header.type)},
          {"op", name(header.op)},
          {"order", name(header.order)},
          {"accumulator", name(header.accumulator)},
          {"algorithm", name(header.algorithm)},
          {"the shape of some tensor", digest(header.shapes_digest)},
          {"the type of some tensor", digest(header.types_digest)},
          {"the order of device_ids", digest(header.ranks_digest)}};
}

void require_same_as_first(std::string_view caller, const std::vector<runtime::Field>& first,
                           int rank, const std::vector<runtime::Field>& other) {
  runtime::require_same(fmt::format("{}: the ranks", caller), "rank 0", first,
                        fmt::format("rank {}", rank), other);
}

}  // namespace treefold::collective
