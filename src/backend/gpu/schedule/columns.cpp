// The knobs for `Columns`, where neighbouring threads read neighbouring rows and nothing is
// shuffled.
//
// A thread walks down the positions of one group. If there are too few groups to keep memory busy,
// several workers of a block share each group, and if that is not enough, rows are split into
// pieces.
#include <algorithm>
#include <limits>

#include "backend/gpu/schedule/access.hpp"
#include "backend/gpu/schedule/policy.hpp"
#include "backend/gpu/schedule/traits.hpp"

namespace treefold::gpu {
namespace {

/// A vector of rows where they are aligned; otherwise as few as make a load worth its while.
int choose_width(const TaskTraits& traits, Schedule s) {
  const graph::Layout& layout = traits.layout;
  const int bytes = s.depth * traits.size;
  if (traits.row_step != bytes) return 1;
  // With few groups, joining their many workers would take longer than the loads.
  if (traits.is_heavy && layout.kept.back() * traits.size <= columns_policy.narrow_heavy_bytes)
    return 1;
  // A thread with less than a sector to itself in each line would leave the rest for its next load.
  if (layout.kept.back() * traits.size <= vector_bytes && layout.kept.size() > 1 && s.depth == 1) {
    return pow2_within({word_bytes / traits.size, layout.kept.back() & -layout.kept.back()});
  }
  const int most =
      pow2_within({vector_bytes / bytes, traits.max_width / 2, layout.kept.back(),
                   layout.length > columns_policy.short_row ? vector_bytes : traits.max_stored});
  s.width = most;
  while (s.width > 1 && access_of(traits.task, layout.main, s).alignment < s.width * bytes) {
    s.width /= 2;
  }
  if (layout.kept.back() < columns_policy.min_shifted_columns ||
      (traits.is_heavy && layout.length > columns_policy.tiny_row)) {
    return s.width;
  }
  const int least_bytes = layout.length < columns_policy.tiny_row ? vector_bytes
                          : s.width * bytes < word_bytes          ? 2 * word_bytes
                                                                  : word_bytes;
  return std::max(s.width, pow2_within({least_bytes / bytes, most}));
}

int column_loads(const TaskTraits& traits, const Schedule& s) {
  const int pack_bytes = s.width * s.depth * traits.size;
  const bool needs_more =
      traits.is_heavy && s.width > 2 && traits.bytes >= columns_policy.heavy_task_bytes;
  const int bytes_in_flight =
      needs_more ? columns_policy.heavy_bytes_in_flight : columns_policy.bytes_in_flight;
  const bool is_streaming = traits.passes == 1 && !traits.is_small;
  const int usual = is_streaming ? std::clamp(bytes_in_flight / pack_bytes, columns_policy.loads,
                                              needs_more ? columns_policy.max_heavy_loads
                                                         : columns_policy.max_loads)
                                 : columns_policy.loads;
  return pow2_within({traits.config.loads > 0 ? traits.config.loads : usual,
                      ceil_pow2(ceil_div(traits.layout.length, s.depth))});
}

/// Makes one deep pack of a thread's loads. Its positions then share an address, and a row's ragged
/// end is a tail whose shape the compiler knows.
void deepen(const TaskTraits& traits, Schedule& s) {
  const graph::Layout& layout = traits.layout;
  const int wanted = s.loads;
  const bool takes_all =
      layout.reduced.size() == 1 && !traits.must_share && 2 * layout.length < 3 * wanted;
  s.row_major = false;
  s.depth = takes_all ? static_cast<int>(layout.length) : traits.straddling_depth_up_to(wanted);
  s.loads = takes_all ? 1 : wanted / s.depth;
}

/// The threads that keep one compute unit's share of memory busy.
int busy_threads(const TaskTraits& traits, const Schedule& s, bool is_large) {
  if (traits.is_heavy && !is_large && traits.bytes >= columns_policy.modest_task_bytes) {
    return s.width > 1 || traits.bytes < columns_policy.medium_task_bytes
               ? columns_policy.heavy_busy_threads
               : columns_policy.heavy_narrow_busy_threads;
  }
  return traits.is_heavy ||
                 s.width * s.chunk_positions() * traits.size < columns_policy.deep_chunk_bytes
             ? columns_policy.busy_threads
             : columns_policy.deep_busy_threads;
}

/// Divides a block among workers and groups, so that there are about `enough` threads in all.
void choose_block(const TaskTraits& traits, Schedule& s, int load_bytes, std::int64_t enough,
                  bool is_large) {
  const std::int64_t groups = s.groups(traits.layout);
  // Small blocks spread a task of few waves more evenly over the compute units.
  const bool is_uneven = traits.is_heavy && traits.passes == 1 &&
                         traits.bytes >= columns_policy.medium_task_bytes &&
                         (!is_large || traits.size <= 2) && groups > columns_policy.many_groups;
  const int threads =
      traits.block_threads(is_uneven ? columns_policy.small_block_threads : columns_policy.threads);
  s.workers =
      pow2_within({threads, ceil_pow2(traits.chunks(s)),
                   traits.passes > 1
                       ? threads
                       : ceil_pow2(ceil_div(
                             enough * (is_large ? columns_policy.large_task_waves : 1), groups))});
  s.workers = traits.may_share ? std::max(s.workers, traits.must_share ? 2 : 1) : 1;

  // A block's groups together read at least a cache line, and two where that needs no more pieces.
  const bool stays_whole =
      groups * std::min(s.workers, threads / std::max(cache_line_bytes / load_bytes,
                                                      columns_policy.min_side_by_side)) >=
      enough;
  const std::int64_t side_by_side = pow2_within(
      {traits.config.lanes > 0
           ? traits.config.lanes
           : std::max((stays_whole ? cache_line_bytes : 2 * cache_line_bytes) / load_bytes,
                      columns_policy.min_side_by_side),
       threads / 2, max_lanes});
  const std::int64_t least_groups = groups < 2 * side_by_side ? groups : side_by_side;
  s.workers = pow2_within({s.workers, std::max<std::int64_t>(threads / least_groups, 1)});
  s.groups_per_block = static_cast<int>(least_groups == groups ? groups : threads / s.workers);
  // Of a few blocks side by side, none should be nearly empty.
  if (groups < columns_policy.few_blocks * s.groups_per_block) {
    s.groups_per_block = even_share(groups, s.groups_per_block);
  }
}

/// A task of a few MiB ends sooner in one launch, if blocks one sector wide fill half the device.
std::optional<Schedule> in_one_launch(const TaskTraits& traits) {
  const int groups_per_block = columns_policy.one_launch_groups;
  const graph::Layout& layout = traits.layout;
  const int width = std::max(word_bytes / traits.size, 1);
  if (traits.config != backend::TuningConfig{} || traits.task.graph.rounds() == 0 ||
      traits.passes > 1 || traits.is_small || traits.bytes > columns_policy.one_launch_bytes ||
      traits.row_step != traits.size || layout.reduced.size() > 1 ||
      layout.length < columns_policy.min_one_launch_length ||
      layout.length > columns_policy.max_one_launch_length ||
      layout.kept.back() < groups_per_block * width ||
      2 * layout.rows < traits.units * groups_per_block * width) {
    return {};
  }
  Schedule s{.mapping = Mapping::Columns,
             .width = std::min(width, traits.max_width),
             .depth = columns_policy.one_launch_depth,
             .groups_per_block = groups_per_block};
  s.workers = traits.block_threads(columns_policy.one_launch_threads) / groups_per_block;
  s.steps = ceil_pow2(ceil_div(traits.chunks(s), s.workers));
  s.workers = static_cast<int>(ceil_div(traits.chunks(s), s.steps));
  return traits.fits_shared_memory(s) ? std::optional(s) : std::nullopt;
}

/// In a modest task, a second launch for a few pieces costs more than larger, narrower blocks that
/// take whole rows.
void join_few_pieces(const TaskTraits& traits, Schedule& s, int load_bytes) {
  const std::int64_t most =
      std::min<std::int64_t>(columns_policy.joined_bytes / std::max<std::int64_t>(traits.bytes, 1),
                             columns_policy.max_joined_pieces);
  if (s.pieces == 1 || s.pieces > most) return;
  if (traits.config != backend::TuningConfig{} || traits.passes > 1 ||
      traits.state_bytes > columns_policy.max_state_bytes) {
    return;
  }
  Schedule whole = s;
  while (whole.group_blocks(traits.layout) < 3 * traits.units / 4 &&
         whole.groups_per_block % 2 == 0 &&
         whole.groups_per_block * load_bytes >= 2 * sector_bytes) {
    whole.groups_per_block /= 2;
  }
  whole.workers =
      pow2_within({traits.block_threads(columns_policy.one_launch_threads) / whole.groups_per_block,
                   ceil_pow2(traits.chunks(s))});
  traits.set_steps_and_pieces(whole, 1, 1);
  if (whole.group_blocks(traits.layout) >= traits.units / 2) s = whole;
}

/// Enough columns end sooner if each compute unit takes a few of them whole, in a single wave.
void take_in_one_wave(const TaskTraits& traits, Schedule& s) {
  const ColumnsPolicy& policy = columns_policy;
  const bool has_moments = traits.is_heavy && !traits.task.graph.is_associative();
  const int width =
      has_moments ? policy.unsplit_moments_width
                  : std::min(policy.unsplit_pack_bytes / traits.size, policy.max_unsplit_width);
  const bool only_folds = traits.task.graph.rounds() > 0 && traits.passes == 1 &&
                          !traits.task.graph.has_element_output();
  if (s.pieces == 1 || !only_folds || traits.config != backend::TuningConfig{} ||
      traits.row_step != traits.size || traits.is_small ||
      (has_moments && traits.bytes > policy.max_unsplit_moments_bytes) ||
      traits.state_bytes > policy.max_state_bytes || s.width < width) {
    return;
  }
  const bool is_wide = width * traits.size > policy.unsplit_pack_bytes;
  Schedule whole{
      .mapping = Mapping::Columns,
      .width = width,
      .depth = traits.straddling_depth_up_to(is_wide ? policy.loads : policy.max_heavy_loads)};
  const int wanted = has_moments ? policy.unsplit_moments_threads : policy.unsplit_threads;
  const int threads = std::min(wanted, traits.limits.max_block_threads);
  const int line_bytes = has_moments ? cache_line_bytes / 2 : cache_line_bytes;
  const std::int64_t groups = round_up(ceil_div(whole.groups(traits.layout), traits.units),
                                       line_bytes / (width * traits.size));
  if (groups > threads) return;
  whole.groups_per_block = static_cast<int>(groups);
  whole.steps = ceil_pow2(ceil_div(traits.chunks(whole), threads / groups));
  whole.workers = static_cast<int>(ceil_div(traits.chunks(whole), whole.steps));
  const bool is_long = traits.bytes > policy.long_unsplit_bytes;
  // Where a block's lines start inside sectors, its neighbours fetch those sectors too.
  const bool shares_sectors = !has_moments && traits.position_step % sector_bytes != 0;
  const int least_bytes = shares_sectors ? policy.min_unaligned_unsplit_bytes : cache_line_bytes;
  if (is_long && groups * width * traits.size < least_bytes) return;
  const int percent = is_long ? policy.long_unsplit_percent : policy.unsplit_percent;
  if (100 * whole.blocks(traits.layout) >= std::int64_t{percent} * traits.units &&
      whole.threads() >= policy.min_unsplit_threads && traits.fits_shared_memory(whole)) {
    s = whole;
  }
}

}  // namespace

Schedule schedule_columns(const TaskTraits& traits) {
  if (const std::optional<Schedule> schedule = in_one_launch(traits)) return *schedule;
  const graph::Layout& layout = traits.layout;
  Schedule s{.mapping = Mapping::Columns, .row_major = true};
  if (layout.kind == graph::LayoutClass::Rows && traits.position_step == traits.size) {
    s.depth = traits.depth_up_to(vector_bytes / traits.size);
  }
  s.width = choose_width(traits, s);
  s.loads = column_loads(traits, s);
  while (traits.must_share && s.loads > 1 && traits.chunks(s) < 2) s.loads /= 2;
  const int load_bytes = s.width * s.depth * traits.size;
  if (traits.passes == 1 && s.depth == 1 && !traits.is_small) deepen(traits, s);

  // Pieces cost writes, and joins cost instructions, so a modest task has only as many threads as
  // keep memory busy. A large one has several waves of them, so that the last matters little.
  const bool is_large = traits.bytes >= columns_policy.large_task_bytes && traits.passes == 1;
  const std::int64_t enough = std::int64_t{traits.units} * busy_threads(traits, s, is_large);
  choose_block(traits, s, load_bytes, enough, is_large);

  const bool is_quick = traits.is_small && traits.chunks(s) <= 2 * s.workers;
  // Where a plane spans several workers, they touch the fewest cache lines if each takes one step.
  const bool is_narrow = s.width == 1 && layout.rows * traits.size <= columns_policy.narrow_bytes &&
                         traits.passes == 1;
  const std::int64_t one_wave = enough / s.threads();
  Schedule waves = s;
  traits.set_steps_and_pieces(waves, columns_policy.large_blocks_per_unit * traits.units,
                              ceil_div(columns_policy.positions_per_state_byte * traits.state_bytes,
                                       s.chunk_positions() * s.workers));
  traits.set_steps_and_pieces(s,
                              is_quick    ? 1
                              : is_narrow ? std::numeric_limits<std::int64_t>::max()
                                          : one_wave,
                              1);
  if (is_large && !is_narrow && waves.blocks(layout) >= columns_policy.min_waves * one_wave)
    s = waves;
  join_few_pieces(traits, s, load_bytes);
  traits.trim_groups(s);
  // Left alone, the compiler takes a few registers too many for the blocks of one wave.
  if (traits.is_heavy && traits.passes == 1 && s.width > 1 && s.steps > columns_policy.few_steps &&
      traits.size <= 4 && traits.state_bytes <= columns_policy.max_state_bytes) {
    const bool is_lean = traits.task.graph.is_associative() &&
                         s.depth <= columns_policy.lean_depth &&
                         s.threads() % columns_policy.small_block_threads == 0;
    s.resident_blocks =
        std::clamp((is_lean ? columns_policy.lean_resident : columns_policy.resident) / s.threads(),
                   1, columns_policy.max_resident_blocks);
  }
  take_in_one_wave(traits, s);
  return s;
}

}  // namespace treefold::gpu
