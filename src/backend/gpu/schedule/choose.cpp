// Routes a layout to the mapping that reads it densely.
#include "backend/gpu/schedule/choose.hpp"

#include <array>
#include <cstdlib>

#include "backend/gpu/schedule/policy.hpp"
#include "backend/gpu/schedule/traits.hpp"

namespace treefold::gpu {
namespace {

using graph::LayoutClass;

/// Whether a few interleaved rows should share each pack.
bool is_narrow(const TaskTraits& traits) {
  const bool has_long_lines = traits.layout.reduced.back() >= mapping_policy.min_narrow_line;
  const bool has_lines =
      traits.layout.kept.size() == 1 || traits.layout.reduced.size() == 1 || has_long_lines;
  const bool is_scattered = traits.layout.kept.size() > 1 && !traits.is_heavy && has_long_lines;
  const int most = is_scattered                         ? mapping_policy.max_scattered_rows
                   : traits.is_heavy && traits.size > 2 ? mapping_policy.max_heavy_narrow_rows
                                                        : mapping_policy.max_narrow_rows;
  return traits.is_interleaved() && has_lines && traits.plane > 1 &&
         traits.layout.kept.back() <= most && traits.position_step < mapping_policy.near_bytes &&
         traits.layout.length >= mapping_policy.min_narrow_length;
}

/// Whether the next row is nearer in memory than the next slab of this one.
bool reads_across(const TaskTraits& traits) {
  const graph::Layout& layout = traits.layout;
  if (layout.kind == LayoutClass::Columns || layout.kind == LayoutClass::Elementwise) return true;
  const bool has_short_slabs =
      layout.reduced.size() > 1 &&
      (layout.kind == LayoutClass::Transposed ||
       layout.reduced.back() * std::abs(traits.position_step) < mapping_policy.near_bytes);
  return has_short_slabs && traits.row_step != 0 && traits.row_step <= mapping_policy.near_bytes &&
         layout.kept.back() >= mapping_policy.min_column_rows;
}

Schedule choose_mapping(const TaskTraits& traits) {
  if (traits.config.strategy.value_or(ReduceStrategy{}) == ReduceStrategy{}) {
    if (const std::optional<Schedule> schedule = schedule_short_rows(traits)) return *schedule;
  }
  if (const std::optional<Schedule> schedule = schedule_transposed(traits)) return *schedule;
  if (is_narrow(traits)) return schedule_rows(traits, Mapping::NarrowColumns);
  return reads_across(traits) ? schedule_columns(traits) : schedule_rows(traits, Mapping::Rows);
}

}  // namespace

Schedule choose_schedule(const graph::FoldTask& task, const backend::TuningConfig& config,
                         const Target& target, bool may_split) {
  const TaskTraits traits(task, config, target, may_split);
  Schedule s = choose_mapping(traits);
  if (s.mapping == Mapping::Columns || s.mapping == Mapping::ShortRows ||
      s.mapping == Mapping::Rows) {
    tile_for_transposed_output(traits, s);
  }
  return s;
}

std::span<const backend::TuningConfig> tuning_configs() {
  static constexpr auto configs = std::to_array<backend::TuningConfig>({
      {},
      {.strategy = ReduceStrategy{false, false}},
      {.strategy = ReduceStrategy{true, false}},
      {.strategy = ReduceStrategy{false, true}},
      {.strategy = ReduceStrategy{true, true}},
      {.loads = 2},
      {.loads = 4},
      {.loads = 8},
      {.threads = 128},
      {.threads = 512},
      {.threads = 128, .loads = 4},
      {.threads = 512, .loads = 4},
      {.lanes = 8},
      {.lanes = 32},
      {.oversubscribe = 2},
      {.oversubscribe = 4},
      {.oversubscribe = 16},
      {.oversubscribe = 128},
      {.loads = 4, .oversubscribe = 16},
  });
  return configs;
}

}  // namespace treefold::gpu
