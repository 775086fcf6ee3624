#include "backend/gpu/exact/schedule.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold::gpu::exact {
namespace {

/// Chosen on an H100.
struct Policy {
  std::int64_t shared_bytes_per_unit = 224 << 10;
  std::int64_t max_threads = 256;
  std::int64_t max_threads_per_unit = 512;
  std::int64_t bytes_in_flight_per_unit = 32 << 10;
  std::int64_t max_pack = 8;
  std::int64_t max_terms_per_turn = 16;  ///< More do not fit in registers.

  /// A run that packs do not divide must hold this many, so that its tail costs little.
  std::int64_t min_packs_before_tail = 16;

  /// Neighbouring threads should read this much of one run of memory.
  std::int64_t run_bytes = 128;
  /// A row gets lanes for that reason only while each keeps this many packs,
  std::int64_t packs_per_coalescing_lane = 8;
  /// and lanes or pieces to fill the device only while each keeps this many.
  std::int64_t packs_per_filling_lane = 4;
  std::int64_t packs_per_piece_lane = 16;

  std::int64_t row_waves = 8;  ///< Of blocks that have rows to themselves.

  std::int64_t few_states = 64;  ///< In a row. So few get a small block.
  std::int64_t threads_for_few_states = 128;
  std::int64_t state_blocks_per_unit = 32;
};

constexpr Policy policy;

int choose_pack(const graph::ExactSumTask& task) {
  const graph::Layout& layout = task.layout;
  const int size = size_of(task.spec.type);
  if (layout.kind == graph::LayoutClass::Columns) return 1;
  if (layout.operands[layout.main].reduced_strides.back() != size) return 1;
  const std::int64_t run = layout.reduced.back();
  std::int64_t pack = std::min<std::int64_t>(max_alignment / size, policy.max_pack);
  while (run % pack != 0 && run < policy.min_packs_before_tail * pack) pack /= 2;
  return static_cast<int>(pack);
}

}  // namespace

TermsSchedule schedule_terms(const Driver& driver, const graph::ExactSumTask& task,
                             const backend::TuningConfig& config) {
  const graph::Layout& layout = task.layout;
  const Capabilities& limits = driver.capabilities();
  const std::int64_t size = size_of(task.spec.type);

  const std::int64_t thread_bytes = 8 * (task.spec.format().digits + 2);
  const std::int64_t threads = floor_pow2(std::min<std::int64_t>(
      {limits.max_shared_bytes / thread_bytes, limits.max_block_threads, policy.max_threads}));
  const std::int64_t resident =
      std::min(policy.shared_bytes_per_unit / thread_bytes, policy.max_threads_per_unit) / threads;
  const std::int64_t slots = resident * std::max(driver.info().compute_units, 1);

  const std::int64_t pack = choose_pack(task);
  const std::int64_t packs = layout.length / pack;
  const bool is_columns = layout.kind == graph::LayoutClass::Columns;
  const bool may_share = !config.strategy || config.strategy->shared;
  const bool may_have_lanes = may_share || config.strategy->use_planes;

  // Columns leave enough neighbouring threads to neighbouring rows.
  const std::int64_t run = std::min(policy.run_bytes / size, ceil_pow2(layout.kept.back()));
  const std::int64_t most_lanes = !may_have_lanes ? 1
                                  : is_columns    ? std::max<std::int64_t>(threads / run, 1)
                                                  : threads;
  const std::int64_t coalescing = is_columns ? 1
                                             : std::min(policy.run_bytes / (pack * size),
                                                        packs / policy.packs_per_coalescing_lane);
  const std::int64_t filling = std::min(ceil_pow2(ceil_div(slots * threads, layout.rows)),
                                        packs / policy.packs_per_filling_lane);
  const std::int64_t lanes = floor_pow2(std::min(std::max(coalescing, filling), most_lanes));

  const std::int64_t row_blocks = ceil_div(layout.rows, threads / lanes);
  const std::int64_t most_pieces = may_share ? packs / (lanes * policy.packs_per_piece_lane) : 1;
  const std::int64_t pieces =
      std::max<std::int64_t>(std::min({slots / row_blocks, most_pieces, task.most_pieces()}), 1);

  const std::int64_t turn_bytes = resident * threads * pack * size * (task.spec.has_factor ? 2 : 1);
  // A device without planes is most likely a CPU, where more loads only take longer to compile.
  const std::int64_t loads =
      driver.info().max_plane_width == 0
          ? 1
          : std::min({floor_pow2(policy.bytes_in_flight_per_unit / turn_bytes),
                      ceil_pow2(ceil_div(packs, lanes * pieces)),
                      policy.max_terms_per_turn / pack});
  return {.threads = static_cast<int>(threads),
          .resident_blocks = static_cast<int>(resident),
          .pack = static_cast<int>(pack),
          .loads = static_cast<int>(loads),
          .has_many_terms = layout.length / (lanes * pieces) >= task.spec.format().digits,
          .lanes = static_cast<int>(lanes),
          .pieces = pieces,
          .row_blocks = std::min(row_blocks, policy.row_waves * slots)};
}

StatesSchedule schedule_states(const Driver& driver, const graph::ExactSumTask& task) {
  const std::int64_t most = driver.capabilities().max_block_threads;
  const std::int64_t threads = task.layout.length <= policy.few_states
                                   ? std::min(most, policy.threads_for_few_states)
                                   : most;
  const std::int64_t words = task.spec.format().state_bytes() / 4;
  const std::int64_t units = std::max(driver.info().compute_units, 1);
  return {.threads = static_cast<int>(threads),
          .slices = static_cast<int>(std::max<std::int64_t>(threads / words, 1)),
          .blocks = std::min(task.layout.rows, policy.state_blocks_per_unit * units)};
}

std::string to_string(const TermsSchedule& schedule) {
  return fmt::format("exact threads={} pack={} loads={} lanes={} pieces={}", schedule.threads,
                     schedule.pack, schedule.loads, schedule.lanes, schedule.pieces);
}

}  // namespace treefold::gpu::exact
