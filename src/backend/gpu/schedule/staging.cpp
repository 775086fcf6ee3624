#include "backend/gpu/schedule/staging.hpp"

#include <algorithm>

#include "backend/gpu/schedule/policy.hpp"

namespace treefold::gpu {
namespace {

constexpr int bank_bytes = 128;  // Addresses this far apart share a bank.

/// The positions that a thread copies at once, up to `most`. Slabs are cut into equal parts of that
/// length, such that the block copies them all in the fewest turns.
std::int64_t choose_loads(std::int64_t slab, std::int64_t slabs, int threads, int most) {
  const std::int64_t rounds = ceil_div(slabs * ceil_div(slab, most), threads);
  return ceil_div(slab, std::min(rounds * threads / slabs, slab));
}

/// Covers a piece with runs of at most `most` positions, such that its `readers` threads have the
/// least work.
void choose_runs(Staging& staging, std::int64_t piece, int readers, std::int64_t most) {
  for (std::int64_t loads = 1; loads <= most; ++loads) {
    const std::int64_t runs = round_up(ceil_div(piece + loads - 1, loads), readers);
    if (loads == 1 || runs * (loads + staging_policy.run_overhead) <
                          staging.runs * (staging.loads + staging_policy.run_overhead)) {
      staging.runs = runs;
      staging.loads = loads;
    }
  }
}

Staging gathered_staging(const Schedule& s, std::int64_t size, const graph::Layout& layout) {
  const std::int64_t slab = slab_of(layout);
  const std::int64_t piece = s.piece_positions();
  const bool is_skewed = s.mapping == Mapping::Skewed;
  const std::int64_t most =
      std::min<std::int64_t>(size > 4 ? staging_policy.max_wide_loads : staging_policy.max_loads,
                             s.spans_lines(layout) ? sheet_of(layout) : layout.reduced.back());
  Staging staging;
  if (is_skewed) {
    choose_runs(staging, piece, s.threads() / s.groups_per_block,
                std::min<std::int64_t>({most, piece, staging_policy.max_skewed_loads}));
    staging.margin = round_up(staging.loads * size, vector_bytes);
    // Neighbouring threads write a pitch and a slab apart. If that is an odd number of vectors,
    // they use different banks.
    const std::int64_t least =
        ceil_div(staging.margin + staging.runs * staging.loads * size, vector_bytes);
    staging.pitch = (least + (least + slab * size / vector_bytes + 1) % 2) * vector_bytes;
    staging.vectors = s.groups_per_block * staging.pitch / vector_bytes;
    return staging;
  }
  // Neighbouring threads write a slab apart, which may often be the same bank.
  staging.swizzles = slab * size % (2 * vector_bytes) == 0;
  staging.slabs = (piece - 2) / slab + 2;
  staging.loads = choose_loads(slab, staging.slabs, s.threads(), static_cast<int>(most));
  staging.margin = round_up(slab * size, vector_bytes);
  staging.vectors =
      round_up(staging.margin + staging.slabs * slab * size, bank_bytes) / vector_bytes;
  return staging;
}

}  // namespace

Staging staging_of(const graph::FoldTask& task, const Schedule& s) {
  const std::int64_t size = size_of(task.graph.operand_type(task.layout.main));
  if (s.is_gathered()) return gathered_staging(s, size, task.layout);
  if (s.mapping != Mapping::StagedRows) return {};
  // The copy starts up to a vector early, and a shifted run reads the word after it.
  return {.vectors = ceil_div(size * s.groups_per_block * s.width * s.depth, vector_bytes) + 2};
}

}  // namespace treefold::gpu
