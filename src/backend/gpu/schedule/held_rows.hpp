// The steps of `schedule_rows` for rows that stay in registers from one pass to the next, in the
// order in which it takes them.
#pragma once

#include "backend/gpu/schedule/traits.hpp"

namespace treefold::gpu {

/// Instructions limit a row of narrow elements that leaves lanes idle or needs shifting. Fewer
/// lanes with more loads waste less, and repeat less of the work that is done once for each row.
void deepen_to_fit(const TaskTraits& traits, Schedule& s);

/// Gives each worker of one block or cluster a single chunk, if that covers the row, pays and fits.
/// The row then stays in registers between passes, and a small task needs no second launch.
bool hold_on_chip(const TaskTraits& traits, Schedule& s);

/// Divides a row that takes many planes among the blocks of a cluster, such that the device holds
/// the most rows at once, and with that has the fewest idle planes.
void balance_cluster(const TaskTraits& traits, Schedule& s);

/// Once the block is chosen: fits a row of one chunk, and sets how results are stored, what is
/// prefetched, and the cap on registers.
void finish_held_rows(const TaskTraits& traits, Schedule& s);

}  // namespace treefold::gpu
