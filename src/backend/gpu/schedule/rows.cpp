// The knobs for `Rows` and `NarrowColumns`, where neighbouring threads read neighbouring packs of
// one row. They are chosen from the inside out: the depth of a pack, the loads in flight, the
// lanes, and last the workers, steps and pieces that share a row.
#include <algorithm>
#include <cstdlib>
#include <limits>

#include "backend/gpu/schedule/access.hpp"
#include "backend/gpu/schedule/held_rows.hpp"
#include "backend/gpu/schedule/policy.hpp"
#include "backend/gpu/schedule/traits.hpp"
#include "core/memory.hpp"

namespace treefold::gpu {
namespace {

/// The depth for a transposed row, or 0 for the usual one. The positions of a deep pack share the
/// work of finding its address, but along a long line they spread a plane's loads over more
/// sectors.
int transposed_depth(const TaskTraits& traits) {
  const std::int64_t line = traits.layout.reduced.back();
  if (traits.has_short_lines()) return rows_policy.deep_transposed_depth;
  if (traits.size > 2 ||
      (line > rows_policy.long_line && std::abs(traits.position_step) >= rows_policy.wide_step)) {
    return 0;
  }
  return line <= rows_policy.short_line ? rows_policy.deep_transposed_depth
                                        : rows_policy.shallow_transposed_depth;
}

int choose_depth(const TaskTraits& traits, int width) {
  const bool is_dense =
      std::abs(traits.position_step) == width * traits.size || traits.position_step == 0;
  const int vector =
      is_dense ? vector_bytes / alignment_of(width * traits.size) : rows_policy.strided_depth;
  // A small task runs each instruction once, from a cold cache, so the least code is the fastest.
  const bool is_tiny = traits.is_heavy && traits.plane > 1 &&
                       traits.layout.rows * traits.layout.length <=
                           rows_policy.tiny_elements_per_unit * traits.units;
  const int wanted =
      is_tiny
          ? pow2_within({vector, ceil_pow2(traits.layout.length) / rows_policy.tiny_row_threads})
          : vector;
  const int depth = traits.depth_up_to(wanted);
  // Packs that straddle the end of an odd axis are read by the element, but still share shuffles.
  const bool streams = traits.passes == 1 && !traits.is_small;
  if (traits.layout.kind == graph::LayoutClass::Transposed && streams) {
    if (const int deeper = transposed_depth(traits)) return traits.straddling_depth_up_to(deeper);
  }
  const int straddling = pow2_within({std::max(wanted, rows_policy.min_straddling_depth),
                                      rows_policy.max_straddling_depth, traits.layout.length,
                                      traits.layout.reduced.back()});
  return width == 1 && depth < std::min(wanted, rows_policy.min_straddling_depth) &&
                 straddling > depth
             ? straddling
             : depth;
}

/// Whether a row that is held in registers between passes takes a cluster of many blocks.
bool is_long_row(const TaskTraits& traits) {
  return traits.layout.length > rows_policy.long_row && traits.passes > 1;
}

/// About 128 bytes a thread, as far as registers and the amount of work allow.
int row_loads(const TaskTraits& traits, const Schedule& s) {
  if (traits.config.loads > 0) return pow2_within({traits.config.loads});

  const int elements = s.width * s.depth;
  const Access access = access_of(traits.task, traits.layout.main, s);
  int words = access.words();
  if (access.run > 1 && access.alignment < word_bytes) {
    words += 2;  // Shifting takes words on both sides.
  }
  if (s.straddles(traits.layout)) words += s.depth / 2;  // Two addresses, and a choice of them.
  const int most_elements = !traits.task.graph.has_element_output() ? rows_policy.elements
                            : is_long_row(traits)                   ? rows_policy.long_row_elements
                                                                    : rows_policy.emitted_elements;
  int loads = pow2_within(
      {elements * traits.size <= word_bytes ? rows_policy.small_pack_loads : rows_policy.loads,
       (s.width > 1 || words > rows_policy.large_pack_words || is_long_row(traits)
            ? rows_policy.more_words
            : rows_policy.words) /
           words,
       most_elements / elements});

  const std::int64_t all_packs = traits.bytes / (elements * traits.size);
  const int threads_per_unit =
      traits.is_heavy ? rows_policy.heavy_threads_per_unit : rows_policy.threads_per_unit;
  const int most_threads = traits.may_split && traits.passes == 1 && traits.is_heavy
                               ? rows_policy.split_row_threads
                               : rows_policy.row_threads;
  while (loads > 1 && all_packs / loads < threads_per_unit * traits.units &&
         traits.packs(s) / (loads / 2) <= most_threads) {
    loads /= 2;
  }
  return loads;
}

/// A whole plane, unless the row is short: it then gives up lanes before it gives up loads.
void choose_lanes(const TaskTraits& traits, Schedule& s) {
  const int most = std::min(traits.plane, max_lanes);
  if (most > 1) {
    const std::int64_t span = ceil_pow2(traits.packs(s));
    // In a row just over a power of two long, nearly half the loads fall past its end and are
    // skipped, so there may be twice as many.
    const bool is_sparse =
        span >= rows_policy.many_packs && 4 * traits.packs(s) <= 3 * span && traits.passes == 1;
    if (is_sparse && span <= rows_policy.loads * most && traits.config.loads == 0) {
      s.loads = std::min(2 * s.loads, rows_policy.loads);
    }
    const std::int64_t usual = std::max(
        span / std::min(s.loads, is_sparse ? rows_policy.loads : rows_policy.short_row_loads),
        std::min<std::int64_t>(
            span, span >= rows_policy.many_packs ? rows_policy.more_lanes : rows_policy.few_lanes));
    s.lanes =
        std::max(pow2_within({traits.config.lanes > 0 ? traits.config.lanes : usual, most}), 2);
    if (traits.packs(s) > s.lanes * std::min(s.loads, s.lanes) || traits.must_share) {
      s.lanes = most;
    }
    s.loads = std::min(s.loads, s.lanes);
  }
  s.loads = pow2_within({s.loads, ceil_pow2(ceil_div(traits.packs(s), s.lanes))});
  while (traits.must_share && s.loads > 1 && traits.chunks(s) < 2) s.loads /= 2;
}

/// A chunk that passes the row's end is *ragged*. With heavy states, or those of several rows, it
/// costs more than a full one. Where it would be much of each row, one worker with fewer lanes
/// takes the row alone, in several shorter chunks. Returns whether it does.
bool take_in_steps(const TaskTraits& traits, Schedule& s) {
  const bool is_free = traits.config.loads == 0 && traits.config.lanes == 0 && !traits.must_share;
  const bool is_ragged =
      traits.layout.length % s.chunk_positions() != 0 &&
      s.lanes * s.loads >= (traits.size <= 2 ? rows_policy.narrow_ragged_chunk_packs
                                             : rows_policy.ragged_chunk_packs) &&
      traits.chunks(s) <= (traits.size <= 2 ? rows_policy.narrow_ragged_chunks : 1);
  const bool is_sparse = 3 * traits.layout.length <= 2 * traits.chunks(s) * s.chunk_positions();
  const bool is_costly = s.width > 1 ? traits.size == 2 && (traits.is_heavy || is_sparse)
                                     : traits.is_heavy && traits.size <= 4;
  const bool has_many =
      s.groups(traits.layout) >= (s.width > 1 ? rows_policy.wide_stepped_groups_per_unit
                                              : rows_policy.stepped_groups_per_unit) *
                                     traits.units;
  if (!is_free || !is_ragged || !is_costly || !has_many || traits.passes > 1 ||
      s.straddles(traits.layout)) {
    return false;
  }
  if (traits.size <= 2) s.loads = rows_policy.stepped_loads;
  s.lanes = static_cast<int>(std::clamp<std::int64_t>(
      ceil_pow2(traits.packs(s)) / (s.width > 1 ? rows_policy.wide_stepped_packs_per_lane
                                                : rows_policy.stepped_packs_per_lane),
      rows_policy.min_stepped_lanes, s.lanes));
  s.steps = ceil_pow2(traits.chunks(s));
  return true;
}

int usual_threads(const TaskTraits& traits, const Schedule& s) {
  if (!traits.may_split) return rows_policy.unsplit_threads;
  if (s.straddles(traits.layout) && traits.passes == 1 && !traits.is_small) {
    return rows_policy.small_block_threads;
  }
  const bool has_few_pieces =
      traits.layout.length * traits.size <= (traits.task.graph.is_associative()
                                                 ? rows_policy.many_light_pieces_bytes
                                                 : rows_policy.many_pieces_bytes);
  return traits.is_heavy && traits.passes == 1 && !traits.is_small && has_few_pieces
             ? rows_policy.small_block_threads
             : rows_policy.threads;
}

/// A few hundred whole rows leave most of the device's threads unused. That slows those whose loads
/// are small or scattered, so they get larger blocks.
void add_workers(const TaskTraits& traits, Schedule& s) {
  const bool is_slowed = traits.size <= 2 || traits.layout.reduced.size() > 1;
  if (!is_slowed || traits.config != backend::TuningConfig{} || traits.passes > 1 ||
      s.workers == 1) {
    return;
  }
  while (s.steps > 1 &&
         s.groups(traits.layout) * s.threads() < rows_policy.full_unit_threads * traits.units) {
    Schedule larger = s;
    larger.steps /= 2;
    larger.workers = static_cast<int>(ceil_div(traits.chunks(s), larger.steps));
    if (larger.threads() >
            traits.limits.max_block_threads * rows_policy.grown_block_sixteenths / 16 ||
        !traits.fits_shared_memory(larger)) {
      return;
    }
    s = larger;
  }
}

}  // namespace

Schedule schedule_rows(const TaskTraits& traits, Mapping mapping) {
  Schedule s{.mapping = mapping,
             .width = mapping == Mapping::Rows ? 1 : static_cast<int>(traits.layout.kept.back())};
  s.depth = choose_depth(traits, s.width);
  s.loads = row_loads(traits, s);
  choose_lanes(traits, s);
  deepen_to_fit(traits, s);

  const int threads = std::max(traits.block_threads(usual_threads(traits, s)), traits.plane);
  const bool is_alone = take_in_steps(traits, s);
  s.workers = traits.may_share && !is_alone ? threads / s.lanes : 1;
  if (!is_alone && (!traits.may_share || !hold_on_chip(traits, s))) {
    // Memory is fastest when blocks take one step each, and so sweep through it in order. But
    // splitting costs a launch per pass, which a modest task of many rows does not earn back.
    const bool is_enough =
        s.groups(traits.layout) >= rows_policy.enough_groups_per_unit * traits.units &&
        (traits.bytes < rows_policy.large_task_bytes || traits.passes > 1);
    const bool stays_whole =
        is_enough || traits.layout.length * traits.size <= rows_policy.whole_row_bytes;
    const std::int64_t step_bytes = s.chunk_positions() * s.width * s.workers * traits.size;
    const int least_bytes = traits.is_heavy && !s.straddles(traits.layout)
                                ? rows_policy.min_heavy_piece_bytes
                                : rows_policy.min_piece_bytes;
    const std::int64_t least_steps =
        traits.bytes >= rows_policy.min_piece_task_bytes ? ceil_div(least_bytes, step_bytes) : 1;
    traits.set_steps_and_pieces(s, stays_whole ? 1 : std::numeric_limits<std::int64_t>::max(),
                                least_steps);
    if (is_enough) add_workers(traits, s);
  }
  balance_cluster(traits, s);

  if (s.cluster == 1) {
    s.groups_per_block =
        pow2_within({traits.block_threads(rows_policy.short_rows_threads) / (s.lanes * s.workers)});
  }
  if (s.lanes > 1) {
    s.groups_per_block = std::max(s.groups_per_block, std::min(traits.plane, max_lanes) / s.lanes);
  }
  traits.trim_groups(s);
  s.repeats_packs = s.straddles(traits.layout) ||
                    (traits.is_heavy && traits.size <= 2 && traits.passes == 1 && s.lanes > 1);
  finish_held_rows(traits, s);
  return s;
}

}  // namespace treefold::gpu
