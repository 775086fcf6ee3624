// The collectives, as steps of any channel. Each works through its message a block at a time, and
// folds every element from the same terms in the same order, so no choice here can change a bit.
#pragma once

#include <span>

#include "collective/meeting.hpp"
#include "collective/message.hpp"

namespace treefold::collective {

struct Folding {
  Arithmetic arithmetic;
  std::span<const int> ranks;  ///< Every rank, in the order of the terms.
};

/// `out` is `in`, or apart from it.
void all_reduce(Meeting& meeting, const Message& in, const Message& out, const Folding& folding,
                Algorithm algorithm);

/// In these two, the smaller message is this rank's part of the larger, or apart from it.
void reduce_scatter(Meeting& meeting, const Message& in, const Message& out,
                    const Folding& folding);
void all_gather(Meeting& meeting, const TensorView& x, const TensorView& result);

/// Checks its own arguments, and finishes the meeting.
std::vector<Tensor> reduce_sharded(Meeting& meeting, Reduction op, const TensorView& shard,
                                   const ReduceOptions& options);

}  // namespace treefold::collective
