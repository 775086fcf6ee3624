// The densest axis is reduced, but is not the last reduced one. Each of its indices starts a
// *stretch* of positions, so threads read neighbouring memory if they take the same part of
// neighbouring stretches. Those parts must be subtrees: a power of two that divides the stretch.
#include <algorithm>
#include <cstdlib>

#include "backend/gpu/heuristic/situation.hpp"

namespace treefold::gpu {
namespace {

constexpr int max_lane_stretch = 64;
constexpr int max_worker_stretch = 128;

/// Makes a lone thread's run `positions` long.
void set_run(const Situation& at, Schedule& s, std::int64_t positions) {
  const int in_flight = pow2_within(
      {at.config.loads > 0 ? 4 * at.config.loads : 32, 128 / at.size / s.width, positions});
  s.depth = at.depth_up_to(in_flight);
  if (s.depth < 4) s.depth = at.straddling_depth_up_to(in_flight);
  s.loads = in_flight / s.depth;
  s.steps = positions / in_flight;
}

/// A short stretch goes whole to one lane or worker, and the block joins them.
std::optional<Schedule> whole_stretches(const Situation& at, std::int64_t stretch, int width) {
  Schedule s{.shape = width > 1 ? Shape::NarrowColumns : Shape::Rows, .width = width};
  if (at.plane >= 32 && width == 1 && stretch == at.layout.reduced.back() &&
      stretch * at.size <= 4 * max_lane_stretch && stretch <= max_lane_stretch) {
    s.depth = static_cast<int>(stretch);
    const std::int64_t span = std::max(ceil_pow2(at.layout.length / stretch), 2L);
    s.lanes = pow2_within({span, 32});
    // Each thread has a few vectors in flight, once there are enough to fill the device.
    s.loads = pow2_within({4 * vector_bytes / (stretch * at.size), span / s.lanes,
                           at.bytes / (stretch * at.size) / (1024 * at.units)});
  } else {
    set_run(at, s, stretch);
  }
  const std::int64_t runs = ceil_div(at.chunks(s), s.steps);
  s.workers =
      static_cast<int>(std::min<std::int64_t>(std::max(at.block_threads(128) / s.lanes, 1), runs));
  s.pieces = ceil_div(runs, s.workers);
  // Short rows share a block. Lone threads of several rows take turns in a plane, so those are few.
  s.teams = pow2_within({(s.lanes > 1 ? at.block_threads(128) : 32) / (s.lanes * s.workers)});
  at.shed_teams(s);
  if (s.pieces > at.max_pieces() || !at.fits_shared_memory(s)) return {};
  return s;
}

/// A schedule that needs no copy, if the stretch has a large enough power of two as a factor.
std::optional<Schedule> aligned_stretches(const Situation& at, std::int64_t stretch, int width) {
  const graph::Layout& layout = at.layout;
  const auto is_affordable = [&](std::int64_t positions) {
    return layout.length / (positions & -positions) <= at.max_pieces();
  };
  // A short leading axis fills a plane's loads only together with what follows it.
  const std::int64_t inner = inner_stretch_of(layout);
  const bool takes_inner = inner < stretch && inner % 32 == 0 && is_affordable(inner);
  const bool is_long = layout.reduced[leading_axis(layout)] * width >= 8;
  if (!is_long && !takes_inner && !rows_follow(layout, width)) return {};

  const std::int64_t longest = takes_inner ? inner & -inner : stretch & -stretch;
  if (!is_affordable(longest) || (stretch <= max_worker_stretch && longest == stretch)) {
    const bool are_whole = is_long && stretch == floor_pow2(stretch);
    return are_whole ? whole_stretches(at, stretch, width) : std::nullopt;
  }

  // As across columns: one wave of threads, then workers before pieces.
  const std::int64_t enough = std::int64_t{at.units} * (at.is_heavy ? 480 : 960);
  const std::int64_t run = pow2_within(
      {longest, std::max<std::int64_t>(layout.rows / width * layout.length / enough, 32 / width)});
  Schedule s{.shape = Shape::Transposed, .width = width};
  set_run(at, s, run);
  const int threads = at.block_threads(256);
  s.workers = pow2_within({longest / run, threads / 32});
  s.teams = threads / s.workers;
  while (s.workers > 1 && !at.fits_shared_memory(s)) s.workers /= 2;
  while (layout.length / s.piece_positions() > at.max_pieces()) s.steps *= 2;
  s.pieces = layout.length / s.piece_positions();

  return s;
}

/// A few rows lie between neighbouring stretches. They share each pack, or else each is gathered
/// from its part of the sectors.
std::optional<Schedule> narrow_stretches(const Situation& at, std::int64_t stretch) {
  const graph::Layout& layout = at.layout;
  const int axis = leading_axis(layout);
  const std::int64_t width = layout.kept.back();
  const bool is_narrow = at.row_step == at.size && width * at.size <= sector_bytes &&
                         width <= at.max_width && layout.reduced[axis] >= 4 &&
                         layout.operands[layout.main].reduced_strides[axis] == width * at.size;
  if (!is_narrow) return {};
  const std::optional<Schedule> aligned =
      stretch % 8 == 0 ? aligned_stretches(at, stretch, static_cast<int>(width)) : std::nullopt;
  return aligned || width > (at.size <= 2 ? 6 : 4) ? aligned : schedule_gathered(at);
}

/// With a short leading axis, plain rows or columns read each sector a few times, but so close
/// together that the first-level cache gathers it more cheaply than a block would.
bool cache_gathers(const Situation& at, std::int64_t stretch) {
  const graph::Layout& layout = at.layout;
  if (layout.reduced[leading_axis(layout)] < 8 && rows_follow(layout, 1))
    return layout.kept.back() >= 8;
  const int axis = layout.reduced.size() - (at.has_short_lines() ? 2 : 1);
  const std::int64_t step = std::abs(layout.operands[layout.main].reduced_strides[axis]);
  return axis > leading_axis(layout) && layout.reduced[axis] >= 32 && step < 24 &&
         stretch * step <= (64 << 10);
}

}  // namespace

std::optional<Schedule> schedule_transposed(const Situation& at) {
  const graph::Layout& layout = at.layout;
  const std::int64_t stretch = stretch_of(layout);
  if (stretch < 8 || !at.may_share || layout.is_window()) return {};
  if (layout.kind == graph::LayoutClass::Columns) return narrow_stretches(at, stretch);

  const std::optional<Schedule> aligned = aligned_stretches(at, stretch, 1);
  const bool has_long_runs = stretch % 32 == 0 || stretch == floor_pow2(stretch);
  if (aligned && has_long_runs) return aligned;
  if (layout.kind == graph::LayoutClass::Rows) {
    // Lines that are whole vectors are read faster in their own order than by the element.
    const bool has_vectors =
        at.position_step == at.size && layout.reduced.back() * at.size % vector_bytes == 0;
    return has_vectors ? std::nullopt : schedule_gathered(at);
  }
  if (cache_gathers(at, stretch)) return {};
  const std::optional<Schedule> gathered = schedule_gathered(at);
  return gathered ? gathered : aligned;
}

}  // namespace treefold::gpu
