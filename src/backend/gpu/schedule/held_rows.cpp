#include "backend/gpu/schedule/held_rows.hpp"

#include <algorithm>
#include <tuple>

#include "backend/gpu/schedule/access.hpp"
#include "backend/gpu/schedule/policy.hpp"
#include "graph/split.hpp"

namespace treefold::gpu {
namespace {

/// Whether a row of one chunk may be *fitted*, which costs masks in the last load but saves a tail.
bool may_fit(const TaskTraits& traits, const Schedule& s) {
  return s.mapping == Mapping::Rows && s.lanes > 1 && traits.layout.reduced.size() == 1 &&
         (traits.passes > 1 || traits.task.graph.has_element_output());
}

/// The operands that have other elements for each position of each row.
int streamed_operands(const TaskTraits& traits) {
  int count = 0;
  for (int i = 0; i < traits.task.graph.operand_count(); ++i) {
    count += traits.task.graph.operand_scope(i) == graph::Scope::Element &&
             traits.layout.operands[i].kept_strides.back() != 0;
  }
  return count;
}

/// The states that a thread holds at once are those of one round.
int round_state_bytes(const graph::Graph& graph) {
  int most = 0;
  for (int round = 1; round <= graph.rounds(); ++round) {
    int bytes = 0;
    for (const DType type : graph::state_types(graph, round)) {
      bytes += std::max(size_of(type), word_bytes);
    }
    most = std::max(most, bytes);
  }
  return most;
}

/// How many threads a compute unit should have room for: as many as leave enough registers.
int resident_threads(const TaskTraits& traits, const Schedule& s) {
  const graph::Graph& graph = traits.task.graph;
  const auto is_per_row = [&](graph::Value in) { return graph[in].scope == graph::Scope::Row; };
  const auto operands = graph.operand_count() - std::ranges::count_if(graph.inputs(), is_per_row);
  const bool has_weights = operands > 2;
  if (operands > rows_policy.max_capped_operands ||
      traits.state_bytes > rows_policy.max_capped_state_bytes) {
    return 0;
  }
  if (traits.size > 4 || round_state_bytes(graph) > rows_policy.narrow_state_bytes) {
    return has_weights ? 0 : rows_policy.wide_state_resident;
  }
  if (traits.task.graph.has_element_output() &&
      s.loads * s.depth * s.width > rows_policy.emitted_elements) {
    if (!has_weights) return rows_policy.crowded_resident;
    const int elements = s.loads * s.depth;
    if (!s.is_fitted || elements >= rows_policy.long_row_elements)
      return rows_policy.very_crowded_resident;
    return elements > rows_policy.max_crowded_elements ? rows_policy.wide_state_resident
                                                       : rows_policy.crowded_resident;
  }
  if (!has_weights) return rows_policy.resident;
  if (traits.size == 4) {
    return s.loads > rows_policy.few_loads ? rows_policy.very_crowded_resident
                                           : rows_policy.crowded_resident;
  }
  const bool is_odd = access_of(traits.task, traits.layout.main, s).alignment < 8 ||
                      traits.layout.length % s.depth != 0;
  return is_odd || operands > 3 ? rows_policy.crowded_resident : rows_policy.resident;
}

/// A block that holds its rows and then stores them spends little of its time loading. So it asks
/// for later rows, and memory stays busy.
int rows_ahead(const TaskTraits& traits, const Schedule& s) {
  if (traits.is_small || traits.passes == 1 || !traits.task.graph.has_element_output() ||
      s.steps * s.pieces > 1 || s.mapping != Mapping::Rows || traits.position_step != traits.size ||
      traits.layout.reduced.size() > 1) {
    return 0;
  }
  const int inputs = std::max(streamed_operands(traits) - 1, 1);
  return static_cast<int>(rows_policy.prefetch_bytes /
                          (s.piece_positions() * traits.size * inputs));
}

}  // namespace

void deepen_to_fit(const TaskTraits& traits, Schedule& s) {
  const std::int64_t lanes = std::max<std::int64_t>(
      ceil_pow2(ceil_div(traits.packs(s), rows_policy.fitted_loads)), rows_policy.min_fitted_lanes);
  const std::int64_t length = traits.layout.length;
  const bool emits = traits.task.graph.has_element_output();
  // Such a row already keeps up with memory.
  const bool is_snug = emits && ((traits.chunks(s) == 1 && length % (s.lanes * s.depth) == 0) ||
                                 (length % 2 == 0 && 8 * length > 7 * ceil_pow2(length)));
  const bool has_registers = streamed_operands(traits) <= (emits ? 2 : 1);
  if (!may_fit(traits, s) || traits.config != backend::TuningConfig{} || traits.is_small ||
      traits.size != 2 || lanes > s.lanes || is_snug || !has_registers) {
    return;
  }
  s.lanes = static_cast<int>(lanes);
  s.loads = static_cast<int>(ceil_pow2(ceil_div(traits.packs(s), lanes)));
}

bool hold_on_chip(const TaskTraits& traits, Schedule& s) {
  const bool is_quick = traits.is_small &&
                        (!traits.may_split || traits.layout.length * traits.size <=
                                                  (traits.is_heavy ? rows_policy.heavy_on_chip_bytes
                                                                   : rows_policy.on_chip_bytes));
  if (traits.task.graph.rounds() == 0 || (traits.passes == 1 && !is_quick)) return false;
  const int max_cluster =
      s.lanes >= traits.limits.max_cluster_blocks ? traits.limits.max_cluster_blocks : 1;
  const std::int64_t chunks = traits.chunks(s);
  // A block of twice the size is better than a cluster of two, and than not fitting at all.
  const bool grows =
      traits.config.threads == 0 && (chunks <= 2 * s.workers || chunks > max_cluster * s.workers);
  const int workers =
      pow2_within({s.workers * (grows ? 2 : 1), traits.limits.max_block_threads / s.lanes});
  if (chunks > std::int64_t{max_cluster} * workers) return false;

  // The tree is over all the cluster's chunks, so a block may take any number of them.
  std::int64_t cluster = ceil_div(chunks, workers);
  if (cluster > 1 && s.groups(traits.layout) * max_cluster <= traits.units) cluster = max_cluster;
  Schedule held = s;
  held.workers = static_cast<int>(ceil_div(chunks, cluster));
  held.cluster = static_cast<int>(ceil_div(chunks, held.workers));
  if (!traits.fits_shared_memory(held)) return false;
  s = held;
  return true;
}

void balance_cluster(const TaskTraits& traits, Schedule& s) {
  const std::int64_t chunks = traits.chunks(s);
  const int room = resident_threads(traits, s);
  if (traits.passes == 1 || traits.is_small || traits.config != backend::TuningConfig{} ||
      s.steps * s.pieces > 1 || s.lanes < max_lanes ||
      s.workers * s.cluster <= rows_policy.max_cluster_workers || room == 0 ||
      s.groups(traits.layout) * s.cluster < rows_policy.enough_groups_per_unit * traits.units) {
    return;
  }
  // Of equals, larger blocks wait for fewer others, and smaller ones spread their stores better.
  const bool emits = traits.task.graph.has_element_output();
  const auto merit = [&](const Schedule& t) {
    return std::tuple(room / t.threads() * rows_policy.neighbouring_units / t.cluster,
                      -t.workers * t.cluster, t.workers <= rows_policy.max_cluster_workers,
                      emits ? -t.workers : t.workers);
  };
  Schedule trial = s;
  for (trial.workers = rows_policy.min_cluster_workers;
       trial.workers <= rows_policy.max_cluster_workers; ++trial.workers) {
    trial.cluster = static_cast<int>(ceil_div(chunks, trial.workers));
    if (trial.cluster <= traits.limits.max_cluster_blocks && traits.fits_shared_memory(trial) &&
        merit(trial) > merit(s)) {
      s = trial;
    }
  }
}

void finish_held_rows(const TaskTraits& traits, Schedule& s) {
  if (s.mapping == Mapping::Rows && s.lanes > 1) {
    s.is_fitted = may_fit(traits, s) && traits.chunks(s) == 1;
    if (s.is_fitted) s.loads = static_cast<int>(ceil_div(traits.packs(s), s.lanes));
    s.plane = std::min(traits.plane, max_lanes);
    if (s.threads() % s.plane != 0 || !traits.fits_shared_memory(s)) s.plane = 0;
  }
  s.rows_ahead = rows_ahead(traits, s);
  // Left alone, the compiler spends every register on overlapping the arithmetic of later passes.
  if (traits.passes > 1 && !traits.is_small) {
    const int nearest =
        std::min(resident_threads(traits, s) + s.threads() / 2, rows_policy.resident) / s.threads();
    s.resident_blocks = std::clamp(nearest, 1, rows_policy.max_resident_blocks);
  }
}

}  // namespace treefold::gpu
