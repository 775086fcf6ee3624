// The partial states of exact sums. A state has a fixed size, and says nothing of where its terms
// lay. A *block* holds one for each result, back to back.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "runtime/partial/shard.hpp"

namespace treefold::runtime {

/// The block of a shard with `exact`, on the device that it runs on.
std::shared_ptr<void> exact_states_of(const BoundShard& piece);

/// Evenly spaced blocks, each of `rows` states.
struct ExactBlocks {
  const void* first = nullptr;
  std::int64_t count = 1;
  std::int64_t stride = 0;
  std::int64_t rows = 0;
};

/// Adds the blocks, and writes a dense result or state for each row, as `spec` says. All lie on
/// `execution.device`.
void merge_exact_states(graph::ExactSumSpec spec, const ExactBlocks& blocks, void* out,
                        const ExecutionOptions& execution);

/// One block on some device.
struct ExactBlock {
  const void* states;
  Device device;
};

/// The same for blocks that lie apart. It gives a new block.
std::shared_ptr<void> merge_exact_states(graph::ExactSumSpec spec,
                                         std::span<const ExactBlock> blocks, std::int64_t rows,
                                         const ExecutionOptions& execution);

[[noreturn]] void refuse_too_many_terms(std::string_view caller);

/// a + b. Throws if a state cannot count so many.
inline std::int64_t total_terms(std::string_view caller, std::int64_t a, std::int64_t b) {
  std::int64_t total = 0;
  if (__builtin_add_overflow(a, b, &total)) refuse_too_many_terms(caller);
  return total;
}

}  // namespace treefold::runtime
