// Routes a layout to the shape that reads it densely.
#include "backend/gpu/heuristic/choose.hpp"

#include <array>
#include <cstdlib>

#include "backend/gpu/heuristic/situation.hpp"

namespace treefold::gpu {
namespace {

using graph::LayoutClass;

/// Heavy states of many rows take more shuffles than the denser loads are worth.
bool is_narrow(const Situation& at) {
  // A short line goes on in memory with the next rows.
  const bool has_lines =
      at.layout.kept.size() == 1 || at.layout.reduced.size() == 1 || at.layout.reduced.back() >= 32;
  return at.is_interleaved() && has_lines && at.plane > 1 &&
         at.layout.kept.back() <= (at.is_heavy && at.size > 2 ? 4 : 7) && at.position_step < 64 &&
         at.layout.length >= 16;
}

/// Whether the next row is nearer in memory than the next stretch of this one.
bool reads_across(const Situation& at) {
  const graph::Layout& layout = at.layout;
  if (layout.kind == LayoutClass::Columns || layout.kind == LayoutClass::Elementwise) return true;
  const bool has_short_stretches =
      layout.reduced.size() > 1 && (layout.kind == LayoutClass::Transposed ||
                                    layout.reduced.back() * std::abs(at.position_step) < 64);
  return has_short_stretches && at.row_step != 0 && at.row_step <= 64 && layout.kept.back() >= 8;
}

Schedule choose_shape(const Situation& at) {
  if (at.config.strategy.value_or(ReduceStrategy{}) == ReduceStrategy{}) {
    if (const std::optional<Schedule> schedule = schedule_short_rows(at)) return *schedule;
  }
  if (const std::optional<Schedule> schedule = schedule_transposed(at)) return *schedule;
  if (is_narrow(at)) return schedule_along(at, Shape::NarrowColumns);
  return reads_across(at) ? schedule_across(at) : schedule_along(at, Shape::Rows);
}

}  // namespace

Schedule choose_schedule(const graph::FoldTask& task, const backend::TuningConfig& config,
                         const Target& target, bool may_split) {
  const Situation at(task, config, target, may_split);
  Schedule s = choose_shape(at);
  if (s.shape == Shape::Columns || s.shape == Shape::ShortRows || s.shape == Shape::Rows)
    patch_results(at, s);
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
