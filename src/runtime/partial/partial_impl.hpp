#pragma once

#include <cstdint>
#include <optional>

#include "runtime/partial/shard.hpp"
#include "treefold/partial.hpp"

namespace treefold {

struct Partial::Impl {
  runtime::PartialHeader header;
  std::int64_t offset;
  std::int64_t length;
  Device result_device;  ///< That of the input, wherever the fold runs.
  runtime::PartialFold fold;
  backend::Fence made{};  ///< Makes a stream wait for the work that fills `fold`.

  /// A state for the caller to keep, once all the work that fills it is queued.
  Partial share() &&;

  /// A copy whose work goes to `stream`, if that is given, after the work that made this state.
  Impl on(std::optional<Stream> stream) const;

  /// Keeps the memory until the work queued so far has ended, whatever becomes of its stream.
  backend::Fence detach() const;
};

namespace runtime {

/// A fold of the graph's last round that starts at `offset`. Throws if no piece can have that
/// offset and length.
PartialFold start_fold(const PartialHeader& header, const graph::Graph& graph, std::int64_t offset,
                       std::int64_t length, const ExecutionOptions& execution,
                       std::vector<Tensor> earlier);

}  // namespace runtime
}  // namespace treefold
