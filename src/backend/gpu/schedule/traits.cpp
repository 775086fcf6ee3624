#include "backend/gpu/schedule/traits.hpp"

#include <algorithm>
#include <limits>

#include "backend/gpu/codegen/fold_source.hpp"
#include "backend/gpu/schedule/outbox.hpp"
#include "backend/gpu/schedule/policy.hpp"
#include "backend/gpu/schedule/staging.hpp"
#include "backend/workspace.hpp"

namespace treefold::gpu {
namespace {

int widest_output(const graph::Graph& graph) {
  int widest = 1;
  for (const graph::Graph::Output& output : graph.outputs()) {
    widest = std::max(widest, size_of(graph[output.value].type));
  }
  return widest;
}

}  // namespace

int pow2_within(std::initializer_list<std::int64_t> bounds) {
  return static_cast<int>(floor_pow2(std::min<std::int64_t>(std::min(bounds), 1 << 30)));
}

int even_share(std::int64_t count, std::int64_t most) {
  return static_cast<int>(ceil_div(count, ceil_div(count, std::max<std::int64_t>(most, 1))));
}

TaskTraits::TaskTraits(const graph::FoldTask& whole, const backend::TuningConfig& chosen,
                       const Target& target, bool allows_pieces)
    : task(whole),
      layout(whole.layout),
      config(chosen),
      limits(target.capabilities),
      units(target.info.compute_units),
      plane(config.strategy.value_or(ReduceStrategy::for_device(target.info, true)).use_planes
                ? target.info.max_plane_width
                : 1),
      may_share(!config.strategy || config.strategy->shared),
      must_share(config.strategy && config.strategy->shared),
      may_split(allows_pieces && may_share),
      size(size_of(task.graph.operand_type(layout.main))),
      row_step(layout.operands[layout.main].kept_strides.back()),
      position_step(layout.operands[layout.main].reduced_strides.back()),
      bytes(std::min(layout.rows * layout.length, std::int64_t{1} << 56) * size),
      state_bytes(std::max(gpu::state_bytes(task.graph), word_bytes)),
      passes(task.graph.passes()),
      is_heavy(std::ranges::any_of(task.graph.folds(),
                                   [&](graph::Value fold) {
                                     return numerics::field_count(task.graph[fold].combiner()) > 1;
                                   })),
      is_small(bytes <= common_policy.small_task_bytes),
      max_width(pow2_within({common_policy.max_thread_state_bytes / state_bytes})),
      max_stored(std::min(max_width, 2 * vector_bytes / widest_output(task.graph))) {}

bool TaskTraits::is_interleaved() const {
  return layout.kind == graph::LayoutClass::Columns && row_step == size &&
         position_step == layout.kept.back() * size && layout.kept.back() <= max_width;
}

int TaskTraits::depth_up_to(std::int64_t wanted) const {
  const std::int64_t edges = layout.reduced.size() == 1 ? 0 : layout.reduced.back() | layout.first;
  return pow2_within({wanted, layout.length, edges == 0 ? wanted : edges & -edges});
}

int TaskTraits::straddling_depth_up_to(std::int64_t wanted) const {
  return pow2_within(
      {wanted, layout.length, has_short_lines() ? sheet_of(layout) : layout.reduced.back()});
}

bool TaskTraits::has_short_lines() const {
  return layout.reduced.size() > 1 && layout.reduced.back() < common_policy.short_line;
}

int TaskTraits::block_threads(int usual) const {
  return pow2_within({config.threads > 0 ? config.threads : usual, limits.max_block_threads});
}

std::int64_t TaskTraits::chunks(const Schedule& s) const {
  return ceil_div(layout.length, s.chunk_positions());
}

bool TaskTraits::fits_shared_memory(const Schedule& s) const {
  const std::int64_t slots = s.lanes > 1 ? s.workers * s.cluster : (s.workers + 1) / 2;
  const std::int64_t states =
      s.workers * s.cluster > 1 ? slots * s.groups_per_block * s.width * state_bytes : 0;
  const std::int64_t staging = staging_of(task, s).vectors * vector_bytes;
  // A word for each thread's emulated shuffles, a mailbox for each round, and padding.
  const std::int64_t rest = 4 * s.threads() + 8 * task.graph.rounds() + 64;
  return states + staging + outboxes_of(task, s).bytes(s) + rest <= limits.max_shared_bytes;
}

std::int64_t TaskTraits::max_pieces() const {
  if (!may_split) return 1;
  if (task.graph.rounds() == 0) return std::numeric_limits<std::int64_t>::max();
  const std::int64_t states = backend::workspace_limit(bytes) / layout.rows / state_bytes;
  return std::max<std::int64_t>(states - 1, 1);  // One state of each row is the merged one.
}

void TaskTraits::set_steps_and_pieces(Schedule& s, std::int64_t blocks,
                                      std::int64_t least_steps) const {
  while (s.workers > 1 && !fits_shared_memory(s)) s.workers /= 2;
  if (config.oversubscribe > 0) blocks = std::int64_t{config.oversubscribe} * units;

  const auto pieces = [&](std::int64_t steps) { return ceil_div(chunks(s), s.workers * steps); };
  s.steps = ceil_pow2(pieces(1));
  while (s.steps / 2 >= least_steps &&
         pieces(s.steps / 2) <=
             std::min<std::int64_t>(max_pieces(), common_policy.max_merged_pieces) &&
         s.group_blocks(layout) * pieces(s.steps) < blocks) {
    s.steps /= 2;
  }
  s.pieces = pieces(s.steps);
  s.workers = static_cast<int>(std::min<std::int64_t>(s.workers, ceil_div(chunks(s), s.steps)));
}

void TaskTraits::trim_groups(Schedule& s) const {
  const int least = static_cast<int>(ceil_div(common_policy.least_block_threads, s.lanes));
  while (s.groups_per_block >= 2 * least && s.groups_per_block / 2 >= s.groups(layout)) {
    s.groups_per_block /= 2;
  }
  while (s.groups_per_block > (s.lanes > 1 ? least : 1) && !fits_shared_memory(s)) {
    s.groups_per_block /= 2;
  }
}

}  // namespace treefold::gpu
