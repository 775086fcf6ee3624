#pragma once

#include <cstdint>

#include "runtime/partial/shard.hpp"
#include "treefold/partial.hpp"

namespace treefold {

struct Partial::Impl {
  runtime::PartialHeader signature;
  std::int64_t offset;
  std::int64_t length;
  Device home;  ///< Where results go: the device of the input.
  runtime::PartialFold fold;
};

namespace runtime {

/// A fold of the graph's last round that starts at `offset`. Throws if no piece can have that
/// offset and length.
PartialFold start_fold(const PartialHeader& signature, const graph::Graph& graph,
                       std::int64_t offset, std::int64_t length, const ExecutionOptions& execution,
                       std::vector<Tensor> earlier);

}  // namespace runtime
}  // namespace treefold
