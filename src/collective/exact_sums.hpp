// Adds up the exact states of all ranks. Unlike the states of folds, they need no positions, so
// they can travel with the call's header.
#pragma once

#include <functional>
#include <span>

#include "collective/exchange.hpp"
#include "runtime/partial/exact_states.hpp"

namespace treefold::collective {

/// Merges each rank's block `own`, of `rows` states, and writes to `out`, on the channel's device,
/// as `spec` says. It works through a channel's block at a time. Once the first outbox is filled
/// it calls `check`, which may compare the headers.
void merge_exact_across(Exchange& exchange, const graph::ExactSumSpec& spec,
                        const runtime::ExactBlock& own, std::int64_t rows, void* out,
                        const std::function<void()>& check);

/// It fills in the header and finishes the exchange.
void all_reduce_exact_sums(Exchange& exchange, std::span<ExactSum> sums);

}  // namespace treefold::collective
