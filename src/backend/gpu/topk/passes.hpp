// The launches of a top-k. Each keeps at most k entries of each span of a row, until one sorted run
// is left; kernels/topk_entries.cl says what an entry is.
#pragma once

#include <cstdint>
#include <vector>

#include "backend/gpu/driver.hpp"

namespace treefold::gpu {

inline constexpr std::int64_t max_topk_group_size = 128;

/// `count`, `run`, `span` and `out_count` are as in the kernels' `Parameters`.
struct TopKPass {
  enum class Kind : std::uint8_t {
    Groups,
    Radix,
    Select,
    Merge
  };  ///< Each has a file in kernels/.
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
  std::int64_t items = 1;  ///< Entries that a thread holds.
  bool filters = false;

  std::int64_t blocks(std::int64_t rows) const;
};

/// A key and an index share 8 bytes where both fit 4.
int topk_entry_bytes(const graph::TopKTask& task);

std::vector<TopKPass> plan_topk(const graph::TopKTask& task, const Capabilities& limits);

}  // namespace treefold::gpu
