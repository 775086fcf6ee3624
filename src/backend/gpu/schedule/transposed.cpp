// Schedules for a layout whose densest axis is reduced, but is not the last reduced one (see
// slabs.hpp).
//
// Neighbouring threads read neighbouring memory if they take the same part of neighbouring slabs. A
// thread can fold that part alone only if it is a subtree, so its length must be a power of two
// that divides the slab's. Slabs without a large such factor go to gathered.cpp.
#include <algorithm>
#include <cstdlib>

#include "backend/gpu/schedule/policy.hpp"
#include "backend/gpu/schedule/traits.hpp"

namespace treefold::gpu {
namespace {

/// Gives each thread so many positions, which it folds without its neighbours' help.
void set_thread_positions(const TaskTraits& traits, Schedule& s, std::int64_t positions) {
  const int in_flight = pow2_within(
      {traits.config.loads > 0 ? 4 * traits.config.loads : transposed_policy.elements_in_flight,
       transposed_policy.bytes_in_flight / traits.size / s.width, positions});
  s.depth = traits.depth_up_to(in_flight);
  if (s.depth < transposed_policy.min_aligned_depth)
    s.depth = traits.straddling_depth_up_to(in_flight);
  s.loads = in_flight / s.depth;
  s.steps = positions / in_flight;
}

/// A short slab goes whole to one lane or worker, and the block joins them.
std::optional<Schedule> whole_slabs(const TaskTraits& traits, std::int64_t slab, int width) {
  Schedule s{.mapping = width > 1 ? Mapping::NarrowColumns : Mapping::Rows, .width = width};
  if (traits.plane >= max_lanes && width == 1 && slab == traits.layout.reduced.back() &&
      slab * traits.size <= word_bytes * transposed_policy.max_lane_slab &&
      slab <= transposed_policy.max_lane_slab) {
    s.depth = static_cast<int>(slab);
    const std::int64_t span = std::max(ceil_pow2(traits.layout.length / slab), 2L);
    s.lanes = pow2_within({span, max_lanes});
    // Each thread has a few vectors in flight, once there are enough to fill the device.
    s.loads =
        pow2_within({transposed_policy.lane_vectors_in_flight * vector_bytes / (slab * traits.size),
                     span / s.lanes,
                     traits.bytes / (slab * traits.size) /
                         (transposed_policy.full_unit_threads * traits.units)});
  } else {
    set_thread_positions(traits, s, slab);
  }
  const std::int64_t runs = ceil_div(traits.chunks(s), s.steps);
  s.workers = static_cast<int>(std::min<std::int64_t>(
      std::max(traits.block_threads(transposed_policy.whole_slab_threads) / s.lanes, 1), runs));
  s.pieces = ceil_div(runs, s.workers);
  // Short rows share a block. Without shuffles, a plane's threads take turns among its rows, so a
  // block has few.
  s.groups_per_block = pow2_within(
      {(s.lanes > 1 ? traits.block_threads(transposed_policy.whole_slab_threads) : max_lanes) /
       (s.lanes * s.workers)});
  traits.trim_groups(s);
  if (s.pieces > traits.max_pieces() || !traits.fits_shared_memory(s)) return {};
  return s;
}

/// A schedule that needs no copy, if the slab has a large enough power of two as a factor.
std::optional<Schedule> aligned_slabs(const TaskTraits& traits, std::int64_t slab, int width) {
  const graph::Layout& layout = traits.layout;
  const auto is_affordable = [&](std::int64_t positions) {
    return layout.length / (positions & -positions) <= traits.max_pieces();
  };
  // A short leading axis fills a plane's loads only together with what follows it.
  const std::int64_t inner = inner_slab_of(layout);
  const bool takes_inner =
      inner < slab && inner % transposed_policy.long_subtree == 0 && is_affordable(inner);
  const bool is_long =
      layout.reduced[leading_axis(layout)] * width >= transposed_policy.long_leading_axis;
  if (!is_long && !takes_inner && !rows_follow(layout, width)) return {};

  const std::int64_t longest = takes_inner ? inner & -inner : slab & -slab;
  if (!is_affordable(longest) || (slab <= transposed_policy.max_worker_slab && longest == slab)) {
    const bool are_whole = is_long && slab == floor_pow2(slab);
    return are_whole ? whole_slabs(traits, slab, width) : std::nullopt;
  }

  // As across columns: one wave of threads, then workers before pieces.
  const std::int64_t enough =
      std::int64_t{traits.units} *
      (traits.is_heavy ? transposed_policy.heavy_busy_threads : transposed_policy.busy_threads);
  const std::int64_t run =
      pow2_within({longest, std::max<std::int64_t>(layout.rows / width * layout.length / enough,
                                                   transposed_policy.elements_in_flight / width)});
  Schedule s{.mapping = Mapping::Transposed, .width = width};
  set_thread_positions(traits, s, run);
  const int threads = traits.block_threads(transposed_policy.threads);
  s.workers = pow2_within({longest / run, threads / max_lanes});
  s.groups_per_block = threads / s.workers;
  while (s.workers > 1 && !traits.fits_shared_memory(s)) s.workers /= 2;
  while (layout.length / s.piece_positions() > traits.max_pieces()) s.steps *= 2;
  s.pieces = layout.length / s.piece_positions();

  return s;
}

/// For a few rows that lie in memory between one slab and the next. Either they share each pack, or
/// each is gathered by itself, and uses only its part of every sector.
std::optional<Schedule> narrow_slabs(const TaskTraits& traits, std::int64_t slab) {
  const graph::Layout& layout = traits.layout;
  const int axis = leading_axis(layout);
  const std::int64_t width = layout.kept.back();
  const bool is_narrow = traits.row_step == traits.size && width * traits.size <= sector_bytes &&
                         width <= traits.max_width &&
                         layout.reduced[axis] >= transposed_policy.min_narrow_leading_axis &&
                         layout.operands[layout.main].reduced_strides[axis] == width * traits.size;
  if (!is_narrow) return {};
  const std::optional<Schedule> aligned = slab % transposed_policy.narrow_subtree == 0
                                              ? aligned_slabs(traits, slab, static_cast<int>(width))
                                              : std::nullopt;
  return aligned || width > (traits.size <= 2 ? transposed_policy.max_gathered_narrow_rows
                                              : transposed_policy.max_gathered_rows)
             ? aligned
             : schedule_gathered(traits);
}

/// With a short leading axis, plain rows or columns read each sector a few times, but so close
/// together that the first-level cache gathers it more cheaply than a block would.
bool cache_gathers(const TaskTraits& traits, std::int64_t slab) {
  const graph::Layout& layout = traits.layout;
  if (layout.reduced[leading_axis(layout)] < transposed_policy.long_leading_axis &&
      rows_follow(layout, 1)) {
    return layout.kept.back() >= transposed_policy.cached_rows;
  }
  const int axis = layout.reduced.size() - (traits.has_short_lines() ? 2 : 1);
  const std::int64_t step = std::abs(layout.operands[layout.main].reduced_strides[axis]);
  return axis > leading_axis(layout) && layout.reduced[axis] >= transposed_policy.cached_axis &&
         step < transposed_policy.cached_step && slab * step <= transposed_policy.cached_bytes;
}

}  // namespace

std::optional<Schedule> schedule_transposed(const TaskTraits& traits) {
  const graph::Layout& layout = traits.layout;
  const std::int64_t slab = slab_of(layout);
  if (slab < transposed_policy.min_slab || !traits.may_share || layout.is_window()) return {};
  if (layout.kind == graph::LayoutClass::Columns) return narrow_slabs(traits, slab);

  const std::optional<Schedule> aligned = aligned_slabs(traits, slab, 1);
  const bool has_long_runs = slab % transposed_policy.long_subtree == 0 || slab == floor_pow2(slab);
  if (aligned && has_long_runs) return aligned;
  if (layout.kind == graph::LayoutClass::Rows) {
    // Lines that are whole vectors are read faster in their own order than by the element.
    const bool has_vectors = traits.position_step == traits.size &&
                             layout.reduced.back() * traits.size % vector_bytes == 0;
    return has_vectors ? std::nullopt : schedule_gathered(traits);
  }
  if (cache_gathers(traits, slab)) return {};
  const std::optional<Schedule> gathered = schedule_gathered(traits);
  return gathered ? gathered : aligned;
}

}  // namespace treefold::gpu
