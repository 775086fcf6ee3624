// Neighbouring threads read neighbouring rows.
#include <algorithm>

#include "backend/gpu/access.hpp"
#include "backend/gpu/heuristic/situation.hpp"

namespace treefold::gpu {
namespace {

/// A vector of rows where they are aligned; otherwise as few as make a load worth its while.
int choose_width(const Situation& at, Schedule s) {
  const plan::Layout& layout = at.layout;
  const int bytes = s.depth * at.size;
  if (at.row_step != bytes) return 1;
  const int most = pow2_within({vector_bytes / bytes, at.max_width / 2, layout.kept.back(),
                                layout.length > 32 ? vector_bytes : at.max_stored});
  s.width = most;
  while (s.width > 1 && access_of(at.task, layout.main, s).alignment < s.width * bytes)
    s.width /= 2;
  if (layout.kept.back() < 160) return s.width;  // Shifting words into place would cost more.
  const int least_bytes = layout.length < 8 ? vector_bytes : s.width * bytes < 4 ? 8 : 4;
  return std::max(s.width, pow2_within({least_bytes / bytes, most}));
}

int choose_loads(const Situation& at, const Schedule& s) {
  const int pack_bytes = s.width * s.depth * at.size;
  const bool is_light = at.passes == 1 && !at.is_small;
  const int usual = is_light && pack_bytes <= 2 ? 32 : is_light && pack_bytes <= 4 ? 16 : 8;
  return pow2_within({at.tactic.loads > 0 ? at.tactic.loads : usual,
                      ceil_pow2(ceil_div(at.layout.length, s.depth))});
}

}  // namespace

Schedule schedule_across(const Situation& at) {
  const plan::Layout& layout = at.layout;
  Schedule s{.shape = Shape::Columns, .row_major = true};
  if (layout.kind == plan::LayoutClass::Rows && at.position_step == at.size) {
    s.depth = at.depth_up_to(vector_bytes / at.size);
  }
  s.width = choose_width(at, s);
  s.loads = choose_loads(at, s);
  while (at.must_share && s.loads > 1 && at.chunks(s) < 2) s.loads /= 2;

  // Pieces cost writes, and joins cost instructions, so a modest task has only as many threads as
  // keep memory busy. A large one has several waves of them, so that the last matters little.
  const bool is_large = at.bytes >= (128 << 20) && at.passes == 1;
  const int pack_bytes = s.width * s.depth * at.size;
  const bool needs_more = at.is_heavy || pack_bytes * s.loads < 128;
  const std::int64_t enough = std::int64_t{at.units} * (needs_more ? 960 : 480);
  const std::int64_t groups = s.groups(layout);
  const int threads = at.block_threads(256);
  s.workers = pow2_within(
      {threads, ceil_pow2(at.chunks(s)),
       at.passes > 1 ? threads : ceil_pow2(ceil_div(enough * (is_large ? 4 : 1), groups))});
  s.workers = at.may_share ? std::max(s.workers, at.must_share ? 2 : 1) : 1;

  // Teams side by side read at least a cache line, and two where that needs no more pieces.
  const bool stays_whole =
      groups * std::min(s.workers, threads / std::max(128 / pack_bytes, 8)) >= enough;
  const std::int64_t side_by_side = pow2_within(
      {at.tactic.lanes > 0 ? at.tactic.lanes : std::max((stays_whole ? 128 : 256) / pack_bytes, 8),
       threads / 2, 32});
  const std::int64_t least_teams = groups < 2 * side_by_side ? groups : side_by_side;
  s.workers = pow2_within({s.workers, std::max<std::int64_t>(threads / least_teams, 1)});
  s.teams = static_cast<int>(least_teams == groups ? groups : threads / s.workers);
  // Of a few blocks side by side, none should be nearly empty.
  if (groups < 8 * s.teams) s.teams = static_cast<int>(ceil_div(groups, ceil_div(groups, s.teams)));

  const bool is_quick = at.is_small && at.chunks(s) <= 2 * s.workers;
  const std::int64_t one_wave = enough / s.threads();
  Schedule waves = s;
  at.spread(waves, 16 * at.units, ceil_div(128 * at.state_bytes, s.chunk_positions() * s.workers));
  at.spread(s, is_quick ? 1 : one_wave, 1);
  if (is_large && waves.blocks(layout) >= 3 * one_wave) s = waves;
  at.shed_teams(s);
  return s;
}

}  // namespace treefold::gpu
