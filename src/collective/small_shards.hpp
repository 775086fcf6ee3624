// A shard of a few kilobytes costs less to send than its subtrees cost to fold. So such a shard
// travels whole, with the call's header. If all do, each rank joins them and makes the plain call.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "collective/exchange.hpp"
#include "runtime/partial/shard.hpp"

namespace treefold::collective {

/// Whether the inputs are small, dense, of one shape and on the host.
bool can_offer_elements(const runtime::Shard& shard, const ReduceOptions& options, int ranks);

/// Puts them in the outbox, which must be on the host, and sets `tensors` in the header to 1.
void offer_elements(Exchange& exchange, const runtime::BoundShard& piece);

/// The results, when every rank has offered a shard of these `lengths`. It finishes the exchange.
std::vector<Tensor> reduce_offered(Exchange& exchange, const runtime::BoundShard& piece,
                                   std::span<const std::int64_t> lengths,
                                   const ReduceOptions& options);

}  // namespace treefold::collective
