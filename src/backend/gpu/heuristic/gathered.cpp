// A transposed layout whose stretches are too odd or too few for `Shape::Transposed`. Its subtrees
// do not line up in memory, so a block reads them in memory's order and folds them from its copy.
#include <algorithm>
#include <cstdlib>

#include "backend/gpu/heuristic/situation.hpp"

namespace treefold::gpu {
namespace {

constexpr int stage_bytes = 32 << 10;
constexpr int max_stage_elements = 16 << 10;
constexpr int plane_lanes = 32;

bool can_gather(const Situation& at) {
  const graph::Layout& layout = at.layout;
  const graph::Operand& main = layout.operands[layout.main];
  const auto is_aligned = [&](std::int64_t bytes) { return bytes % at.size == 0; };
  const std::int64_t dense_step = main.reduced_strides[leading_axis(layout)];
  return at.plane >= plane_lanes && layout.length >= 1024 && at.is_main_an_input() &&
         std::abs(dense_step) <= sector_bytes && is_aligned(main.alignment) &&
         std::ranges::all_of(main.kept_strides, is_aligned) &&
         std::ranges::all_of(main.reduced_strides, is_aligned);
}

/// Divides a piece among at most `threads` threads, as dense rows are divided.
void set_piece(const Situation& at, Schedule& s, std::int64_t positions, int threads) {
  // Heavy states are dear to shuffle. Deep packs need fewer, but only the stage reads them densely.
  const bool is_deep = at.is_heavy && at.task.graph.inputs().size() == 1 && at.passes == 1;
  s.depth = is_deep ? pow2_within({2 * vector_bytes / at.size, 16, positions / threads})
                    : at.straddling_depth_up_to(std::min(vector_bytes / at.size, 8));
  const auto packs = static_cast<int>(positions / s.depth);
  s.loads = std::clamp(packs / threads, 1, pow2_within({threads, packs, 8}));
  s.lanes = pow2_within({packs / s.loads, plane_lanes});
  s.workers = packs / s.loads / s.lanes;
  s.pieces = ceil_div(at.layout.length, positions);
}

/// The elements that a block of some threads holds.
int room(const Situation& at, int threads) {
  return pow2_within({std::min(stage_bytes / at.size, max_stage_elements) * threads / 256,
                      at.limits.max_shared_bytes * 3 / 4 / at.size});
}

Schedule gathered(const Situation& at, std::int64_t stretch) {
  // Smaller blocks overlap better, if they still read long enough runs of memory.
  const int least_run = std::abs(at.position_step) > 4096 ? 40 : 24;
  const bool is_halved =
      at.size <= 2 && std::min(least_run * stretch, at.layout.length) <= room(at, 128);
  const int threads = at.block_threads(is_halved ? 128 : 256);
  Schedule s{.shape = Shape::Gathered};
  set_piece(at, s, pow2_within({room(at, threads), ceil_pow2(at.layout.length)}), threads);
  return s;
}

Schedule skewed(const Situation& at, std::int64_t stretch) {
  // A block's teams read from half a cache line to a whole one, if the densest axis has that much.
  const bool is_halved = at.size <= 2 && at.layout.reduced[leading_axis(at.layout)] <= 16;
  const int threads = at.block_threads(is_halved ? 128 : 256);
  const int elements = room(at, threads);
  const std::int64_t least_piece = ceil_pow2(ceil_div(at.layout.length, at.max_pieces()));
  const int most_teams = pow2_within({threads / 8, 128 / at.size, elements / least_piece});
  Schedule s{.shape = Shape::Skewed, .teams = even_share(at.layout.length / stretch, most_teams)};
  const int piece = pow2_within({elements / s.teams, std::max(stretch / 4, least_piece), stretch});
  set_piece(at, s, piece, pow2_within({threads / s.teams}));
  s.teams = static_cast<int>(round_up(s.teams, plane_lanes / s.lanes));
  return s;
}

}  // namespace

std::optional<Schedule> schedule_gathered(const Situation& at) {
  if (!can_gather(at)) return {};
  const std::int64_t stretch = stretch_of(at.layout);
  const bool holds_many =
      std::min(10 * stretch, at.layout.length) <= room(at, at.block_threads(256));
  Schedule s = holds_many ? gathered(at, stretch) : skewed(at, stretch);
  if (at.state_bytes <= 16) s.resident_blocks = std::clamp(1024 / s.threads(), 1, 16);
  const bool fits = s.pieces <= at.max_pieces() && s.threads() <= at.limits.max_block_threads &&
                    at.fits_shared_memory(s);
  return fits ? std::optional(s) : std::nullopt;
}

}  // namespace treefold::gpu
