#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/partial/shard.hpp"

namespace treefold::runtime {

/// What a `Partial` holds, all of which follows from its header. It has a `round` or is `exact`.
struct StateForm {
  PartialHeader header;

  /// The last round of the op's graph. For logsumexp, the caller supplies the first round's maximum
  /// as the shift. To catch a wrong shift, the second round finds the maximum again, and the result
  /// is NaN unless the two agree.
  std::optional<FoldRound> round{};
  std::optional<graph::ExactSumSpec> exact{};

  /// Those of a block's arrays.
  std::vector<DType> types{};

  std::int64_t rows() const { return element_count(header.result_shape()); }

  /// The positions of a piece. Throws if no piece can have this offset and length.
  PieceRange range_of(std::int64_t offset, std::int64_t length) const;
};

/// Throws if no call has this header. States that one thread makes mostly share one form.
std::shared_ptr<const StateForm> form_of(const PartialHeader& header);

}  // namespace treefold::runtime
