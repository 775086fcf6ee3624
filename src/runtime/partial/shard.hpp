// Checks one piece of a tensor that is cut along its outermost reduced axis.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/call.hpp"
#include "runtime/partial/header.hpp"
#include "runtime/partial/partial_fold.hpp"

namespace treefold::runtime {

struct Shard {
  PartialHeader header;
  std::int64_t length = 0;  ///< Along the cut axis.
  ops::Call call;           ///< For an empty piece, as if its length were 1.
  ExecutionOptions execution;
  std::vector<Tensor> copies;  ///< Keeps alive the inputs that were copied to `options.device`.

  /// Folds the piece onto the end of `fold`.
  void append_to(PartialFold& fold) const;
};

/// Throws, with the op's name before the cause, if the call is wrong or cannot be cut.
Shard check_shard(Reduction op, const TensorView& x, const ReduceOptions& options);

/// Checks the call on the whole tensor, whose cut axis has this length. That can fail although each
/// piece passed: a narrow type of indices may hold those of a piece, and not those of the whole.
void check_whole(const PartialHeader& header, std::int64_t length);

/// The results of a finished fold, in their final shape and on `device`.
std::vector<Tensor> results_of(const PartialHeader& header, const PartialFold& fold,
                               std::span<const TensorView> inputs, Device device);

/// The results when every piece is empty.
std::vector<Tensor> results_of_nothing(const PartialHeader& header, Device device, Stream stream);

}  // namespace treefold::runtime
