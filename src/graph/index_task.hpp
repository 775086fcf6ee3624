// Copies elements to or from the places that an index names. Gradients need this where the forward
// call moved elements: in top-k and in segments.
#pragma once

#include <cstdint>
#include <span>

#include "graph/task_info.hpp"

namespace treefold::graph {

/// With `from` and `to` as [outer, length, inner], whose lengths differ:
enum class Indexing : std::uint8_t {
  Gather,   ///< to[o, i, c] = from[o, index[i], c], or 0 if that is out of range.
  Scatter,  ///< to[o, index[o, i, c], c] = from[o, i, c], unless that is out of range.
  /// to[i] = the s for which index[s] <= i < index[s + 1], or -1. Here `from` is the index too.
  Locate,
};

/// Its operands are `from`, the index and `to`. All are dense and aligned, and the index is int64.
struct IndexTask {
  Indexing indexing = Indexing::Gather;
  std::int64_t outer = 1;
  std::int64_t from_length = 0;
  std::int64_t to_length = 0;
  std::int64_t inner = 1;
  int unit = 1;  ///< The bytes of an element. A gather takes several neighbours as one.

  /// How many elements it copies.
  std::int64_t count() const {
    return outer * (indexing == Indexing::Scatter ? from_length : to_length) * inner;
  }

  TaskInfo info() const;

  /// Throws. A stand-in would need an index with telling values, so it is never tuned.
  IndexTask with_operands(const Dims& shape, AxisSet reduced,
                          std::span<const TensorView> operands) const;
};

/// `from` and `to` differ in shape only along `axis`.
IndexTask make_index_task(Indexing indexing, const TensorSpec& from, const TensorSpec& to,
                          int axis);

}  // namespace treefold::graph
