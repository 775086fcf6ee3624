// The densest axis is reduced, but is not the last reduced one. Each of its indices starts a
// *stretch* of positions, so threads read neighbouring memory if they take the same part of
// neighbouring stretches. Those parts must be subtrees: a power of two that divides the stretch.
#include <algorithm>

#include "backend/gpu/heuristic/situation.hpp"

namespace treefold::gpu {
namespace {

constexpr int max_lane_stretch = 64;
constexpr int max_worker_stretch = 128;

/// Makes a lone thread's run `positions` long.
void set_run(const Situation& at, Schedule& s, std::int64_t positions) {
  const int in_flight =
      pow2_within({at.tactic.loads > 0 ? 4 * at.tactic.loads : 32, 128 / at.size, positions});
  s.depth = at.depth_up_to(in_flight);
  s.loads = in_flight / s.depth;
  s.steps = positions / in_flight;
}

/// A short stretch goes whole to one lane or worker, and the block joins them.
std::optional<Schedule> whole_stretches(const Situation& at, std::int64_t stretch) {
  Schedule s;
  if (at.plane >= 32 && stretch == at.layout.reduced.back() &&
      stretch * at.size <= 4 * max_lane_stretch && stretch <= max_lane_stretch) {
    s.depth = static_cast<int>(stretch);
    s.lanes = 32;
    // Each thread has a few vectors in flight, once there are enough to fill the device.
    s.loads = pow2_within({4 * vector_bytes / (stretch * at.size),
                           at.bytes / (stretch * at.size) / (1024 * at.units)});
  } else {
    set_run(at, s, stretch);
  }
  const std::int64_t runs = ceil_div(at.chunks(s), s.steps);
  s.workers =
      static_cast<int>(std::min<std::int64_t>(std::max(at.block_threads(128) / s.lanes, 1), runs));
  s.pieces = ceil_div(runs, s.workers);
  if (s.pieces > at.max_pieces() || !at.fits_shared_memory(s)) return {};
  return s;
}

/// A schedule that needs no copy, if the stretch has a large enough power of two as a factor.
std::optional<Schedule> aligned_stretches(const Situation& at, std::int64_t stretch) {
  const plan::Layout& layout = at.layout;
  const std::int64_t longest = stretch & -stretch;
  if (longest == stretch && stretch <= max_worker_stretch) return whole_stretches(at, stretch);
  if (layout.length / longest > at.max_pieces()) {
    return longest == stretch ? whole_stretches(at, stretch) : std::nullopt;
  }

  // As across columns: one wave of threads, then workers before pieces.
  const std::int64_t enough = std::int64_t{at.units} * (at.is_heavy ? 480 : 960);
  const std::int64_t run =
      pow2_within({longest, std::max<std::int64_t>(layout.rows * layout.length / enough, 32)});
  Schedule s{.shape = Shape::Transposed};
  set_run(at, s, run);
  const int threads = at.block_threads(256);
  s.workers = pow2_within({longest / run, threads / 32});
  s.teams = threads / s.workers;
  while (s.workers > 1 && !at.fits_shared_memory(s)) s.workers /= 2;
  while (layout.length / s.piece_positions() > at.max_pieces()) s.steps *= 2;
  s.pieces = layout.length / s.piece_positions();

  return s;
}

}  // namespace

std::optional<Schedule> schedule_transposed(const Situation& at) {
  const plan::Layout& layout = at.layout;
  if (layout.kind != plan::LayoutClass::Transposed || !at.may_share) return {};
  const std::int64_t stretch = stretch_of(layout);
  if (layout.is_window() || stretch < 8) return {};

  const int axis = layout.densest_reduced_axis();
  const std::optional<Schedule> aligned =
      layout.reduced[axis] >= 8 ? aligned_stretches(at, stretch) : std::nullopt;
  const bool has_long_runs = stretch % 32 == 0 || stretch == floor_pow2(stretch);
  if (aligned && has_long_runs) return aligned;
  const std::optional<Schedule> gathered = schedule_gathered(at);
  return gathered ? gathered : aligned;
}

}  // namespace treefold::gpu
