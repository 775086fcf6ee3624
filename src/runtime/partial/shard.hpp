// Checks one piece of a tensor: a range of its outermost reduced axis, or for an exact sum any of
// its elements.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "graph/exact_sum_task.hpp"
#include "ops/call.hpp"
#include "runtime/partial/header.hpp"
#include "runtime/partial/partial_fold.hpp"

namespace treefold::runtime {

/// It serves any tensors that are laid out as those that were checked.
struct Shard {
  PartialHeader header;
  std::int64_t length = 0;  ///< Along the cut axis; for an exact sum, the elements of a row.
  ops::Call call;           ///< For an empty piece of a fold, as if its length were 1.
  std::optional<graph::ExactSumSpec> exact{};
};

/// Throws, with the op's name before the cause, if the call is wrong or cannot be cut.
Shard check_shard(Reduction op, const TensorView& x, const ReduceOptions& options);

/// The same, by way of this thread's cache of plans.
std::shared_ptr<const Shard> remembered_shard(Reduction op, const TensorView& x,
                                              const ReduceOptions& options);

/// A shard with the tensors of one call, on the device that it runs on.
struct BoundShard {
  BoundShard(const Shard& checked, const TensorView& x, const ReduceOptions& options);

  /// Folds the piece onto the end of `fold`.
  void append_to(PartialFold& fold) const;

  const Shard& shard;
  ExecutionOptions execution;
  std::vector<TensorView> inputs;  ///< In place of the call's.
  std::vector<Tensor> copies;      ///< Keeps alive those that were copied to the device.
};

/// Checks the call on the whole tensor, whose cut axis has this length. That can fail although each
/// piece passed: a narrow type of indices may hold those of a piece, and not those of the whole.
void check_whole(const PartialHeader& header, std::int64_t length);

/// Gives dense results their final shape, and brings them to `device`.
std::vector<Tensor> delivered(std::vector<Tensor> results, const PartialHeader& header,
                              Device device, Stream stream);

/// The results when every piece is empty.
std::vector<Tensor> results_of_nothing(const PartialHeader& header, Device device, Stream stream);

}  // namespace treefold::runtime
