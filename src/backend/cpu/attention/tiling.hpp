// How a task is cut into pieces for threads and caches. None of it changes a bit.
#pragma once

#include <cstdint>
#include <string>

#include "backend/backend.hpp"
#include "graph/attention_task.hpp"

namespace treefold::cpu::attention {

struct Tiling {
  int threads = 1;

  /// A *tile* is this many queries, of any heads that share their keys. Each piece of the keys and
  /// values is packed once for all of them.
  std::int64_t tile = 1;
  /// The forward pass works on this many at a time, so that their scores stay in the nearest cache.
  std::int64_t band = 1;

  // For the gradients of keys and values.
  std::int64_t owned_keys = 1;  ///< Those whose gradients one thread sums.
  std::int64_t key_tile = 1;    ///< The queries of one head that it takes at a time: whole groups.
  /// Whether a thread that owns all of a head's keys sums the queries' gradients as it goes. If
  /// not, those take a pass of their own, which computes the scores again.
  bool is_one_pass = false;
};

/// A config that forces a strategy gives the backward pass one pass if it is not shared.
Tiling choose_tiling(const graph::AttentionTask& task, const backend::TuningConfig& config);

std::string to_string(const Tiling& tiling, graph::AttentionPass pass);

}  // namespace treefold::cpu::attention
