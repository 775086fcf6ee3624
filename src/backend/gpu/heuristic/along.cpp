// Neighbouring threads read neighbouring packs of one row.
#include <algorithm>
#include <cstdlib>
#include <limits>

#include "backend/gpu/access.hpp"
#include "backend/gpu/heuristic/situation.hpp"
#include "core/memory.hpp"

namespace treefold::gpu {
namespace {

constexpr int max_lanes = 32;

std::int64_t packs(const Situation& at, const Schedule& s) {
  return ceil_div(at.layout.length, s.depth);
}

/// The depth for a transposed row, or 0 for the usual one. Deep packs share the search for their
/// place, but along a long line they spread a plane's loads over more sectors.
int transposed_depth(const Situation& at) {
  const std::int64_t line = at.layout.reduced.back();
  if (at.has_short_lines()) return 8;
  if (at.size > 2 || (line > 128 && std::abs(at.position_step) >= 8)) return 0;
  return line <= 32 ? 8 : 4;
}

int choose_depth(const Situation& at, int width) {
  const bool is_dense = std::abs(at.position_step) == width * at.size || at.position_step == 0;
  const int vector = is_dense ? vector_bytes / alignment_of(width * at.size) : 2;
  // A small task runs each instruction once, from a cold cache, so the least code is the fastest.
  const bool is_tiny =
      at.is_heavy && at.plane > 1 && at.layout.rows * at.layout.length <= 256 * at.units;
  const int wanted = is_tiny ? pow2_within({vector, ceil_pow2(at.layout.length) / 256}) : vector;
  const int depth = at.depth_up_to(wanted);
  // Packs that straddle the end of an odd axis are read by the element, but still share shuffles.
  const bool streams = at.passes == 1 && !at.is_small;
  if (at.layout.kind == graph::LayoutClass::Transposed && streams) {
    if (const int deeper = transposed_depth(at)) return at.straddling_depth_up_to(deeper);
  }
  const int straddling =
      pow2_within({std::max(wanted, 4), 8, at.layout.length, at.layout.reduced.back()});
  return width == 1 && depth < std::min(wanted, 4) && straddling > depth ? straddling : depth;
}

/// Whether a row that is held in registers between passes takes a cluster of many blocks.
bool is_long_row(const Situation& at) { return at.layout.length > 32 * 1024 && at.passes > 1; }

/// About 128 bytes a thread, as far as registers and the amount of work allow.
int choose_loads(const Situation& at, const Schedule& s) {
  if (at.config.loads > 0) return pow2_within({at.config.loads});

  const int elements = s.width * s.depth;
  const Access access = access_of(at.task, at.layout.main, s);
  int words = access.words();
  if (access.run > 1 && access.alignment < 4) words += 2;  // Shifting takes words on both sides.
  if (s.straddles(at.layout)) words += s.depth / 2;        // Two addresses, and a choice of them.
  // Element outputs take registers too, but a long row would otherwise need too large a cluster.
  // With shifted loads, so much code is slow to compile and pays only for the longest.
  const bool holds_more =
      is_long_row(at) && (access.alignment >= 4 || at.layout.length > 96 * 1024);
  const int most_elements = !at.task.graph.has_element_output() ? 96 : holds_more ? 64 : 32;
  int loads = pow2_within({elements * at.size <= 4 ? 16 : 8,
                           (s.width > 1 || words > 8 || is_long_row(at) ? 48 : 32) / words,
                           most_elements / elements});

  const std::int64_t all_packs = at.bytes / (elements * at.size);
  const int threads_per_unit = at.is_heavy ? 256 : 128;
  const int most_threads = at.may_split && at.passes == 1 && at.is_heavy ? 1 << 20 : 4096;
  while (loads > 1 && all_packs / loads < threads_per_unit * at.units &&
         packs(at, s) / (loads / 2) <= most_threads) {
    loads /= 2;
  }
  return loads;
}

/// A whole plane, unless the row is short: it then gives up lanes before it gives up loads.
void choose_lanes(const Situation& at, Schedule& s) {
  const int most = std::min(at.plane, max_lanes);
  if (most > 1) {
    const std::int64_t span = ceil_pow2(packs(at, s));
    // Just above a power of two, half the loads are skipped, so there may be twice as many.
    const bool is_sparse = span >= 32 && 4 * packs(at, s) <= 3 * span && at.passes == 1;
    if (is_sparse && span <= 8 * most && at.config.loads == 0) s.loads = std::min(2 * s.loads, 8);
    const std::int64_t usual = std::max(span / std::min(s.loads, is_sparse ? 8 : 4),
                                        std::min<std::int64_t>(span, span >= 32 ? 8 : 4));
    s.lanes = std::max(pow2_within({at.config.lanes > 0 ? at.config.lanes : usual, most}), 2);
    if (packs(at, s) > s.lanes * std::min(s.loads, s.lanes) || at.must_share) s.lanes = most;
    s.loads = std::min(s.loads, s.lanes);
  }
  s.loads = pow2_within({s.loads, ceil_pow2(ceil_div(packs(at, s), s.lanes))});
  while (at.must_share && s.loads > 1 && at.chunks(s) < 2) s.loads /= 2;
}

/// A ragged chunk of heavy states, or of several, costs more than a full one. Where it would be
/// much of each row, fewer lanes take the row alone in several steps. Returns whether they do.
bool take_in_steps(const Situation& at, Schedule& s) {
  const bool is_free = at.config.loads == 0 && at.config.lanes == 0 && !at.must_share;
  const bool is_ragged = at.layout.length % s.chunk_positions() != 0 &&
                         s.lanes * s.loads >= (at.size <= 2 ? 128 : 256) &&
                         at.chunks(s) <= (at.size <= 2 ? 4 : 1);
  const bool is_sparse = 3 * at.layout.length <= 2 * at.chunks(s) * s.chunk_positions();
  const bool is_dear =
      s.width > 1 ? at.size == 2 && (at.is_heavy || is_sparse) : at.is_heavy && at.size <= 4;
  const bool has_many = s.groups(at.layout) >= (s.width > 1 ? 32 : 64) * at.units;
  if (!is_free || !is_ragged || !is_dear || !has_many || at.passes > 1 || s.straddles(at.layout)) {
    return false;
  }
  if (at.size <= 2) s.loads = 4;
  s.lanes = static_cast<int>(
      std::clamp<std::int64_t>(ceil_pow2(packs(at, s)) / (s.width > 1 ? 64 : 16), 8, s.lanes));
  s.steps = ceil_pow2(at.chunks(s));
  return true;
}

int usual_threads(const Situation& at, const Schedule& s) {
  if (!at.may_split) return 1024;
  if (s.straddles(at.layout) && at.passes == 1 && !at.is_small) return 128;
  // A block's planes wait for each other, which with heavy states is worth halving.
  const bool has_few_pieces = at.layout.length * at.size <= (64 << 20);
  return at.is_heavy && at.passes == 1 && !at.is_small && has_few_pieces ? 128 : 256;
}

/// Gives a row one team with one chunk per worker, if that pays and fits: the row then stays in
/// registers between passes, and a small task needs no second launch.
bool hold_on_chip(const Situation& at, Schedule& s) {
  const bool is_quick = at.is_small && (!at.may_split || at.layout.length * at.size <=
                                                             (at.is_heavy ? 64 << 10 : 256 << 10));
  if (at.task.graph.rounds() == 0 || (at.passes == 1 && !is_quick)) return false;
  const int max_cluster =
      s.lanes >= at.limits.max_cluster_blocks ? at.limits.max_cluster_blocks : 1;
  const std::int64_t chunks = at.chunks(s);
  // A block of twice the size is better than a cluster of two, and than not fitting at all.
  const bool grows =
      at.config.threads == 0 && (chunks <= 2 * s.workers || chunks > max_cluster * s.workers);
  const int workers =
      pow2_within({s.workers * (grows ? 2 : 1), at.limits.max_block_threads / s.lanes});
  if (chunks > std::int64_t{max_cluster} * workers) return false;

  // The tree is over all the cluster's chunks, so a block may take any number of them.
  std::int64_t cluster = ceil_div(chunks, workers);
  if (cluster > 1 && s.groups(at.layout) * max_cluster <= at.units) cluster = max_cluster;
  Schedule held = s;
  held.workers = static_cast<int>(ceil_div(chunks, cluster));
  held.cluster = static_cast<int>(ceil_div(chunks, held.workers));
  if (!at.fits_shared_memory(held)) return false;
  s = held;
  return true;
}

/// A few hundred whole rows leave most of the device's threads unused. That slows those whose loads
/// are small or scattered, so they get larger blocks.
void add_workers(const Situation& at, Schedule& s) {
  const bool is_slowed = at.size <= 2 || at.layout.reduced.size() > 1;
  if (!is_slowed || at.config != backend::TuningConfig{} || at.passes > 1 || s.workers == 1) return;
  while (s.steps > 1 && s.groups(at.layout) * s.threads() < 1536 * at.units) {
    Schedule larger = s;
    larger.steps /= 2;
    larger.workers = static_cast<int>(ceil_div(at.chunks(s), larger.steps));
    if (larger.threads() > at.limits.max_block_threads * 5 / 16 || !at.fits_shared_memory(larger))
      return;
    s = larger;
  }
}

/// How many threads a compute unit should have room for: as many as leave enough registers.
int resident_threads(const Situation& at, const Schedule& s) {
  const int operands = at.task.graph.operand_count();
  const bool has_weights = operands > 2;
  if (operands > 4 || at.state_bytes > 16) return 0;
  if (at.size > 4 || at.state_bytes > 8) return has_weights ? 0 : 640;
  if (at.task.graph.has_element_output() && s.loads * s.depth * s.width > 32)
    return has_weights ? 512 : 768;
  if (!has_weights) return 1024;
  if (at.size == 4) return s.loads > 4 ? 512 : 768;
  const bool is_odd =
      access_of(at.task, at.layout.main, s).alignment < 8 || at.layout.length % s.depth != 0;
  return is_odd || operands > 3 ? 768 : 1024;
}

}  // namespace

Schedule schedule_along(const Situation& at, Shape shape) {
  Schedule s{.shape = shape,
             .width = shape == Shape::Rows ? 1 : static_cast<int>(at.layout.kept.back())};
  s.depth = choose_depth(at, s.width);
  s.loads = choose_loads(at, s);
  choose_lanes(at, s);

  const int threads = std::max(at.block_threads(usual_threads(at, s)), at.plane);
  const bool is_alone = take_in_steps(at, s);
  s.workers = at.may_share && !is_alone ? threads / s.lanes : 1;
  if (!is_alone && (!at.may_share || !hold_on_chip(at, s))) {
    // Memory is fastest when blocks take one step each, and so sweep through it in order. But
    // splitting costs a launch per pass, which a modest task of many rows does not earn back.
    const bool is_enough =
        s.groups(at.layout) >= 4 * at.units && (at.bytes < (128 << 20) || at.passes > 1);
    const bool stays_whole = is_enough || at.layout.length * at.size <= (32 << 10);
    const std::int64_t step_bytes = s.chunk_positions() * s.width * s.workers * at.size;
    const int least_bytes = at.is_heavy && !s.straddles(at.layout) ? 8 << 10 : 12 << 10;
    const std::int64_t least_steps = at.bytes >= (16 << 20) ? ceil_div(least_bytes, step_bytes) : 1;
    at.spread(s, stays_whole ? 1 : std::numeric_limits<std::int64_t>::max(), least_steps);
    if (is_enough) add_workers(at, s);
  }

  if (s.cluster == 1) s.teams = pow2_within({at.block_threads(128) / (s.lanes * s.workers)});
  if (s.lanes > 1) s.teams = std::max(s.teams, std::min(at.plane, max_lanes) / s.lanes);
  at.shed_teams(s);
  s.repeats_packs =
      s.straddles(at.layout) || (at.is_heavy && at.size <= 2 && at.passes == 1 && s.lanes > 1);
  // Left alone, the compiler spends every register on overlapping the arithmetic of later passes.
  if (at.passes > 1 && !at.is_small) {
    const int nearest = std::min(resident_threads(at, s) + s.threads() / 2, 1024) / s.threads();
    s.resident_blocks = std::clamp(nearest, 1, 16);
  }
  return s;
}

}  // namespace treefold::gpu
