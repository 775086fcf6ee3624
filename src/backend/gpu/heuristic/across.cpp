// Neighbouring threads read neighbouring rows.
#include <algorithm>
#include <limits>

#include "backend/gpu/access.hpp"
#include "backend/gpu/heuristic/situation.hpp"

namespace treefold::gpu {
namespace {

/// A vector of rows where they are aligned; otherwise as few as make a load worth its while.
int choose_width(const Situation& at, Schedule s) {
  const graph::Layout& layout = at.layout;
  const int bytes = s.depth * at.size;
  if (at.row_step != bytes) return 1;
  // With few teams, the join of many workers would take longer than their loads.
  if (at.is_heavy && layout.kept.back() * at.size <= 32) return 1;
  // A thread with less than a sector to itself in each line would leave the rest for its next load.
  if (layout.kept.back() * at.size <= vector_bytes && layout.kept.size() > 1 && s.depth == 1)
    return pow2_within({4 / at.size, layout.kept.back() & -layout.kept.back()});
  const int most = pow2_within({vector_bytes / bytes, at.max_width / 2, layout.kept.back(),
                                layout.length > 32 ? vector_bytes : at.max_stored});
  s.width = most;
  while (s.width > 1 && access_of(at.task, layout.main, s).alignment < s.width * bytes)
    s.width /= 2;
  // Shifting words into place costs more than it saves in short lines, and beside heavy states.
  if (layout.kept.back() < 160 || (at.is_heavy && layout.length > 8)) return s.width;
  const int least_bytes = layout.length < 8 ? vector_bytes : s.width * bytes < 4 ? 8 : 4;
  return std::max(s.width, pow2_within({least_bytes / bytes, most}));
}

int choose_loads(const Situation& at, const Schedule& s) {
  const int pack_bytes = s.width * s.depth * at.size;
  // Few threads with wide, heavy states fit a compute unit, so each needs more bytes in flight.
  const int bytes_in_flight = at.is_heavy && s.width > 2 && at.bytes >= (64 << 20) ? 128 : 64;
  const bool is_streaming = at.passes == 1 && !at.is_small;
  const int usual =
      is_streaming ? std::clamp(bytes_in_flight / pack_bytes, 8, bytes_in_flight > 64 ? 16 : 32)
                   : 8;
  return pow2_within({at.config.loads > 0 ? at.config.loads : usual,
                      ceil_pow2(ceil_div(at.layout.length, s.depth))});
}

/// Makes one deep pack of a thread's loads. Its positions then share an address, and a row's ragged
/// end is a tail whose shape the compiler knows.
void deepen(const Situation& at, Schedule& s) {
  const graph::Layout& layout = at.layout;
  const int wanted = s.loads;
  const bool takes_all =
      layout.reduced.size() == 1 && !at.must_share && 2 * layout.length < 3 * wanted;
  s.row_major = false;
  s.depth = takes_all ? static_cast<int>(layout.length) : at.straddling_depth_up_to(wanted);
  s.loads = takes_all ? 1 : wanted / s.depth;
}

/// The threads that keep one compute unit's share of memory busy.
int busy_threads(const Situation& at, const Schedule& s, bool is_large) {
  // Heavy states make each thread dear: it has many registers, and its share of joins and merges.
  if (at.is_heavy && !is_large && at.bytes >= (12 << 20))
    return s.width > 1 || at.bytes < (24 << 20) ? 380 : 700;
  return at.is_heavy || s.width * s.chunk_positions() * at.size < 128 ? 960 : 480;
}

/// Divides a block among workers and teams, so that there are about `enough` threads in all.
void choose_block(const Situation& at, Schedule& s, int load_bytes, std::int64_t enough,
                  bool is_large) {
  const std::int64_t groups = s.groups(at.layout);
  // Small blocks spread a task of few waves more evenly over the compute units.
  const bool is_uneven = at.is_heavy && at.passes == 1 && at.bytes >= (24 << 20) &&
                         (!is_large || at.size <= 2) && groups > 64;
  const int threads = at.block_threads(is_uneven ? 128 : 256);
  s.workers = pow2_within(
      {threads, ceil_pow2(at.chunks(s)),
       at.passes > 1 ? threads : ceil_pow2(ceil_div(enough * (is_large ? 4 : 1), groups))});
  s.workers = at.may_share ? std::max(s.workers, at.must_share ? 2 : 1) : 1;

  // Teams side by side read at least a cache line, and two where that needs no more pieces.
  const bool stays_whole =
      groups * std::min(s.workers, threads / std::max(128 / load_bytes, 8)) >= enough;
  const std::int64_t side_by_side = pow2_within(
      {at.config.lanes > 0 ? at.config.lanes : std::max((stays_whole ? 128 : 256) / load_bytes, 8),
       threads / 2, 32});
  const std::int64_t least_teams = groups < 2 * side_by_side ? groups : side_by_side;
  s.workers = pow2_within({s.workers, std::max<std::int64_t>(threads / least_teams, 1)});
  s.teams = static_cast<int>(least_teams == groups ? groups : threads / s.workers);
  // Of a few blocks side by side, none should be nearly empty.
  if (groups < 8 * s.teams) s.teams = even_share(groups, s.teams);
}

/// A task of a few MiB ends sooner in one launch, if blocks one sector wide fill half the device.
std::optional<Schedule> in_one_launch(const Situation& at) {
  constexpr int teams = 8;
  const graph::Layout& layout = at.layout;
  const int width = std::max(4 / at.size, 1);
  if (at.config != backend::TuningConfig{} || at.task.graph.rounds() == 0 || at.passes > 1 ||
      at.is_small || at.bytes > (8 << 20) || at.row_step != at.size || layout.reduced.size() > 1 ||
      layout.length < 256 || layout.length > 2048 || layout.kept.back() < teams * width ||
      2 * layout.rows < at.units * teams * width) {
    return {};
  }
  Schedule s{
      .shape = Shape::Columns, .width = std::min(width, at.max_width), .depth = 16, .teams = teams};
  s.workers = at.block_threads(512) / teams;
  s.steps = ceil_pow2(ceil_div(at.chunks(s), s.workers));
  s.workers = static_cast<int>(ceil_div(at.chunks(s), s.steps));
  return at.fits_shared_memory(s) ? std::optional(s) : std::nullopt;
}

/// In a modest task, a second launch for a few pieces costs more than larger, narrower blocks that
/// take whole rows.
void join_few_pieces(const Situation& at, Schedule& s, int load_bytes) {
  const std::int64_t most =
      std::min<std::int64_t>((72 << 20) / std::max<std::int64_t>(at.bytes, 1), 8);
  if (s.pieces == 1 || s.pieces > most) return;
  if (at.config != backend::TuningConfig{} || at.passes > 1 || at.state_bytes > 16) return;
  Schedule whole = s;
  while (whole.team_blocks(at.layout) < 3 * at.units / 4 && whole.teams % 2 == 0 &&
         whole.teams * load_bytes >= 2 * sector_bytes) {
    whole.teams /= 2;
  }
  whole.workers = pow2_within({at.block_threads(512) / whole.teams, ceil_pow2(at.chunks(s))});
  at.spread(whole, 1, 1);
  if (whole.team_blocks(at.layout) >= at.units / 2) s = whole;
}

}  // namespace

Schedule schedule_across(const Situation& at) {
  if (const std::optional<Schedule> schedule = in_one_launch(at)) return *schedule;
  const graph::Layout& layout = at.layout;
  Schedule s{.shape = Shape::Columns, .row_major = true};
  if (layout.kind == graph::LayoutClass::Rows && at.position_step == at.size) {
    s.depth = at.depth_up_to(vector_bytes / at.size);
  }
  s.width = choose_width(at, s);
  s.loads = choose_loads(at, s);
  while (at.must_share && s.loads > 1 && at.chunks(s) < 2) s.loads /= 2;
  const int load_bytes = s.width * s.depth * at.size;
  if (at.passes == 1 && s.depth == 1 && !at.is_small) deepen(at, s);

  // Pieces cost writes, and joins cost instructions, so a modest task has only as many threads as
  // keep memory busy. A large one has several waves of them, so that the last matters little.
  const bool is_large = at.bytes >= (128 << 20) && at.passes == 1;
  const std::int64_t enough = std::int64_t{at.units} * busy_threads(at, s, is_large);
  choose_block(at, s, load_bytes, enough, is_large);

  const bool is_quick = at.is_small && at.chunks(s) <= 2 * s.workers;
  // Where a plane spans several workers, they touch the fewest cache lines if each takes one step.
  const bool is_narrow = s.width == 1 && layout.rows * at.size <= 40 && at.passes == 1;
  const std::int64_t one_wave = enough / s.threads();
  Schedule waves = s;
  at.spread(waves, 16 * at.units, ceil_div(128 * at.state_bytes, s.chunk_positions() * s.workers));
  at.spread(s, is_quick ? 1 : is_narrow ? std::numeric_limits<std::int64_t>::max() : one_wave, 1);
  if (is_large && !is_narrow && waves.blocks(layout) >= 3 * one_wave) s = waves;
  join_few_pieces(at, s, load_bytes);
  at.shed_teams(s);
  // Left alone, the compiler takes a few registers too many for the blocks of one wave.
  if (at.is_heavy && at.passes == 1 && s.width > 1 && s.steps > 4 && at.size <= 4 &&
      at.state_bytes <= 16) {
    const bool is_lean = at.task.graph.is_associative() && s.depth <= 8 && s.threads() % 128 == 0;
    s.resident_blocks = std::clamp((is_lean ? 1024 : 512) / s.threads(), 1, 8);
  }
  return s;
}

}  // namespace treefold::gpu
