// Plans the launches of a top-k. entries.cl says what an *entry* is.
//
// A pass cuts each row's entries into *spans*, and keeps at most k of each. Passes follow one
// another until one sorted run is left. A row that one block can sort needs a single pass. A long
// row with a small k is first thinned out, so that it is read only once:
//
//   the row  -> the best of each group  -> the k best groups  -> the k best of their members
//               groups.cl                  select.cl             select.cl
//
// Where k is too large for a block's sort, radix.cl finds the k winners and merge.cl orders them.
#pragma once

#include <cstdint>
#include <vector>

#include "backend/gpu/driver.hpp"
#include "graph/topk_task.hpp"

namespace treefold::gpu {

inline constexpr std::int64_t max_topk_group_size = 128;
inline constexpr std::int64_t topk_tile_groups = 32;  ///< Whose members are interleaved.

/// `count`, `run`, `span` and `out_count` are as in the kernels' `Parameters`.
struct TopKPass {
  /// Each has a file of its name.
  enum class Kind : std::uint8_t { Groups, Radix, Select, Merge };
  enum class Source : std::uint8_t {
    Input,
    Entries,  ///< What the pass before wrote.
    Groups,   ///< The members of the k groups whose bests the pass before wrote.
  };

  Kind kind = Kind::Select;
  Source source = Source::Entries;
  std::int64_t count = 0;
  std::int64_t run = 1;
  std::int64_t span = 0;
  std::int64_t out_count = 0;
  std::int64_t group_size = 1;
  std::int64_t threads = 0;
  std::int64_t team = 1;    ///< Threads that share a span, in `Select`.
  std::int64_t items = 1;   ///< Entries that a thread holds.
  std::int64_t vector = 1;  ///< Neighbouring elements that it loads at once.
  bool filters = false;

  std::int64_t blocks(std::int64_t rows) const;
};

/// 4, 8 or 16: half is for the key, and half for the index.
int topk_entry_bytes(const graph::TopKTask& task);

std::vector<TopKPass> plan_topk(const graph::TopKTask& task, const Capabilities& limits);

}  // namespace treefold::gpu
