// Every collective call starts with the ranks comparing a short summary of their arguments. That
// turns a disagreement, which would otherwise hang or mix unrelated data, into an error on all.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

#include "runtime/partial/shard.hpp"
#include "treefold/group.hpp"

namespace treefold::collective {

enum class Collective : std::uint8_t {
  AllReduce,
  ReduceScatter,
  AllGather,
  ReduceSharded,
  ShardedGradients,
  RunProgram,
  AllReduceExactSums,
  Unknown,  ///< The caller failed before it could make a call; see `Group::refuse`.
};

std::string_view to_string(Collective collective);

/// What a rank is about to do. It is sent as raw bytes, and is small enough to share a cache line
/// with a step counter.
struct CallHeader {
  Collective collective = Collective::AllReduce;
  Reduction op = Reduction::Sum;
  DType type = DType::Float32;  ///< Of the first tensor.
  FoldOrder order = FoldOrder::Tree;
  Accumulator accumulator = Accumulator::Wide;
  Algorithm algorithm = Algorithm::Auto;
  std::uint16_t refused = 0;  ///< 1 if the rank cannot make the call, and will send no data.
  std::int32_t numerics = 1;
  std::int32_t tensors = 0;
  std::int64_t size = 0;  ///< Elements in all tensors.
  std::uint64_t shapes_digest = 0;
  std::uint64_t types_digest = 0;
  std::uint64_t ranks_digest = 0;  ///< Of the order in which the ranks are folded.

  void add(const TensorView& tensor);
  void add_rank(std::int64_t rank);

  /// What must be the same on every rank. `reduce_sharded` describes a rank's own shard in
  /// `tensors`, `size` and the first two digests, and compares those itself.
  CallHeader common() const {
    CallHeader header = *this;
    if (collective != Collective::ReduceSharded && collective != Collective::ShardedGradients) {
      return header;
    }
    header.size = header.tensors = 0;
    header.shapes_digest = header.types_digest = 0;
    return header;
  }

  friend bool operator==(const CallHeader&, const CallHeader&) = default;
};
static_assert(std::has_unique_object_representations_v<CallHeader>);

/// Every field but `refused`, as text for an error message.
std::vector<runtime::Field> fields_of(const CallHeader& header);

/// Throws `Mismatch`, naming the first field in which another rank differs from rank 0.
void require_same_as_first(std::string_view caller, const std::vector<runtime::Field>& first,
                           int rank, const std::vector<runtime::Field>& other);

}  // namespace treefold::collective
