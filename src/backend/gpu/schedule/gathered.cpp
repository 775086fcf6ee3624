// Schedules for a transposed layout whose slabs (see slabs.hpp) are too odd or too few for
// `Mapping::Transposed`.
//
// Subtrees then start at a different offset in each slab, so no thread can both read densely and
// hold a subtree. Instead a block reads in the order of memory, writes to shared memory in the
// order of the tree, and folds that copy as a plain row.
//
//   Gathered  Slabs are short. The block's one piece holds many of them.
//   Skewed    Slabs are long. The block takes the n-th piece that starts in each of several
//             neighbouring slabs, and counts each of those as one of its groups.
#include <algorithm>
#include <cstdlib>

#include "backend/gpu/schedule/policy.hpp"
#include "backend/gpu/schedule/traits.hpp"

namespace treefold::gpu {
namespace {

bool can_gather(const TaskTraits& traits) {
  const graph::Layout& layout = traits.layout;
  const graph::Operand& main = layout.operands[layout.main];
  const auto is_aligned = [&](std::int64_t bytes) { return bytes % traits.size == 0; };
  const std::int64_t dense_step = main.reduced_strides[leading_axis(layout)];
  return traits.plane >= max_lanes && layout.length >= gather_policy.min_length &&
         traits.is_main_an_input() && std::abs(dense_step) <= sector_bytes &&
         is_aligned(main.alignment) && std::ranges::all_of(main.kept_strides, is_aligned) &&
         std::ranges::all_of(main.reduced_strides, is_aligned);
}

/// Divides a piece among at most `threads` threads, as dense rows are divided.
void set_piece(const TaskTraits& traits, Schedule& s, std::int64_t positions, int threads) {
  // Only the staged input can be read densely in deep packs, so there must be no other.
  const bool is_deep =
      traits.is_heavy && traits.task.graph.inputs().size() == 1 && traits.passes == 1;
  s.depth = is_deep ? pow2_within({2 * vector_bytes / traits.size, gather_policy.heavy_depth,
                                   positions / threads})
                    : traits.straddling_depth_up_to(
                          std::min(vector_bytes / traits.size, gather_policy.depth));
  const auto packs = static_cast<int>(positions / s.depth);
  s.loads = std::clamp(packs / threads, 1, pow2_within({threads, packs, gather_policy.loads}));
  s.lanes = pow2_within({packs / s.loads, max_lanes});
  s.workers = packs / s.loads / s.lanes;
  s.pieces = ceil_div(traits.layout.length, positions);
}

/// The elements that a block of some threads holds.
int room(const TaskTraits& traits, int threads) {
  return pow2_within(
      {std::min(gather_policy.staging_bytes / traits.size, gather_policy.max_staging_elements) *
           threads / gather_policy.threads,
       traits.limits.max_shared_bytes * 3 / 4 / traits.size});
}

Schedule gathered(const TaskTraits& traits, std::int64_t slab) {
  const int least_run = std::abs(traits.position_step) > gather_policy.far_step
                            ? gather_policy.min_far_run
                            : gather_policy.min_run;
  const bool is_halved = traits.size <= 2 && std::min(least_run * slab, traits.layout.length) <=
                                                 room(traits, gather_policy.small_block_threads);
  const int threads =
      traits.block_threads(is_halved ? gather_policy.small_block_threads : gather_policy.threads);
  Schedule s{.mapping = Mapping::Gathered};
  set_piece(traits, s, pow2_within({room(traits, threads), ceil_pow2(traits.layout.length)}),
            threads);
  return s;
}

Schedule skewed(const TaskTraits& traits, std::int64_t slab) {
  // A block's slabs together make half a cache line to a whole one, if the leading axis has that
  // much.
  const bool is_halved = traits.size <= 2 && traits.layout.reduced[leading_axis(traits.layout)] <=
                                                 gather_policy.short_leading_axis;
  const int threads =
      traits.block_threads(is_halved ? gather_policy.small_block_threads : gather_policy.threads);
  const int elements = room(traits, threads);
  const std::int64_t least_piece = ceil_pow2(ceil_div(traits.layout.length, traits.max_pieces()));
  const int most_groups = pow2_within({threads / gather_policy.min_slab_threads,
                                       cache_line_bytes / traits.size, elements / least_piece});
  Schedule s{.mapping = Mapping::Skewed,
             .groups_per_block = even_share(traits.layout.length / slab, most_groups)};
  const int piece =
      pow2_within({elements / s.groups_per_block,
                   std::max(slab / gather_policy.min_slab_pieces, least_piece), slab});
  set_piece(traits, s, piece, pow2_within({threads / s.groups_per_block}));
  s.groups_per_block = static_cast<int>(round_up(s.groups_per_block, max_lanes / s.lanes));
  return s;
}

}  // namespace

std::optional<Schedule> schedule_gathered(const TaskTraits& traits) {
  if (!can_gather(traits)) return {};
  const std::int64_t slab = slab_of(traits.layout);
  const bool holds_many = std::min(gather_policy.min_slabs * slab, traits.layout.length) <=
                          room(traits, traits.block_threads(gather_policy.threads));
  Schedule s = holds_many ? gathered(traits, slab) : skewed(traits, slab);
  if (traits.state_bytes <= gather_policy.max_capped_state_bytes) {
    s.resident_blocks =
        std::clamp(gather_policy.resident / s.threads(), 1, gather_policy.max_resident_blocks);
  }
  const bool fits = s.pieces <= traits.max_pieces() &&
                    s.threads() <= traits.limits.max_block_threads && traits.fits_shared_memory(s);
  return fits ? std::optional(s) : std::nullopt;
}

}  // namespace treefold::gpu
