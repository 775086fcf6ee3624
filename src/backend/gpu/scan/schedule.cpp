#include "backend/gpu/scan/schedule.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backend/gpu/scan/fields.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold::gpu::scan {
namespace {

/// These change speed and never bits. They were measured on an H100.
struct Policy {
  int threads = 256;
  int thread_words = 48;  ///< Registers that a thread's states may take.
  int pack_words = 16;    ///< Of which one pack's may take so many.
  int loads = 16;
  int opencl_loads = 4;            ///< PoCL takes long to compile more.
  int line_bytes = 128;            ///< What neighbouring threads read of one position of columns.
  int transposed_line_bytes = 64;  ///< Leaves them more positions, for a result dense along those.
};
constexpr Policy policy;

constexpr int most_lanes = 32;

/// A power of two up to `limit`, and no more than holds `count`.
int enough_for(std::int64_t count, std::int64_t limit) {
  return static_cast<int>(std::min(ceil_pow2(count), floor_pow2(limit)));
}

bool is_dense(const graph::ScanTask& task, int operand, bool is_columns) {
  const graph::Operand& where = task.layout.operands[operand];
  return (is_columns ? where.kept_strides : where.reduced_strides).back() ==
         size_of(task.graph.operand_type(operand));
}

/// Packs are as long as the main operand has vectors for. Narrow stores are slow unless they are
/// neighbours, so a result that is dense in the same direction must have them too.
int choose_pack(const graph::ScanTask& task, bool is_columns, int state_words) {
  const int result = task.graph.operand_count() - 1;
  const int size =
      std::max(size_of(task.graph.operand_type(0)), size_of(task.graph.operand_type(result)));
  const auto fits = [&](int count) {
    return has_vectors(task, task.layout.main, is_columns, count) &&
           (!is_dense(task, result, is_columns) || has_vectors(task, result, is_columns, count));
  };
  int count = enough_for(max_alignment / size, policy.pack_words / state_words);
  while (count > 1 && !fits(count)) count /= 2;
  return count;
}

/// The groups that neighbouring threads should take, so that they read whole lines of memory.
int neighbouring_groups(const graph::ScanTask& task, const Schedule& schedule) {
  if (!schedule.is_columns) return 1;
  const int result = task.graph.operand_count() - 1;
  const int line = is_dense(task, result, false) ? policy.transposed_line_bytes : policy.line_bytes;
  const int pack_bytes = schedule.width * size_of(task.graph.operand_type(task.layout.main));
  return enough_for(task.layout.kept.back() / schedule.width,
                    std::min(line / pack_bytes, most_lanes));
}

}  // namespace

int Schedule::digits() const {
  int count = 0;
  for (std::int64_t rest = tiles - 1; rest > 0; rest /= slots()) ++count;
  return count;
}

bool has_vectors(const graph::ScanTask& task, int operand, bool is_columns, int count) {
  const graph::Layout& layout = task.layout;
  const graph::Operand& where = layout.operands[operand];
  const int size = size_of(task.graph.operand_type(operand));
  // Packs start at the sums of multiples of these. A scan that runs backwards counts from the end.
  std::int64_t starts = where.alignment;
  for (int axis = 0; axis < layout.kept.size() - 1; ++axis) starts |= where.kept_strides[axis];
  if (is_columns) {
    starts |= where.reduced_strides[0] | layout.kept.back() * size;
  } else {
    starts |= where.kept_strides.back() | (task.is_backwards ? layout.length * size : 0);
  }
  return is_dense(task, operand, is_columns) && alignment_of(starts) >= count * size;
}

std::optional<Schedule> choose_schedule(const graph::ScanTask& task, const Driver& driver,
                                        const backend::TuningConfig& config) {
  const Capabilities& device = driver.capabilities();
  const graph::Layout& layout = task.layout;
  const std::vector<Field> fields = fields_of(task.graph);
  const int state_words = words_of(fields, /*within_tile=*/true);
  const bool has_planes = ReduceStrategy::for_device(driver.info(), false).use_planes;
  const bool uses_planes = config.strategy ? config.strategy->use_planes : has_planes;
  const int plane = uses_planes ? std::min(driver.info().min_plane_width, most_lanes) : 1;

  Schedule s{.is_columns = layout.kind != graph::LayoutClass::Rows};
  (s.is_columns ? s.width : s.depth) = choose_pack(task, s.is_columns, state_words);
  const int most_loads = device.dialect == Dialect::Cuda ? policy.loads : policy.opencl_loads;
  const int loads = config.loads > 0
                        ? config.loads
                        : enough_for(most_loads, policy.thread_words / (s.pack() * state_words));
  // Each thread has a state in shared memory for each of its rows, and a word for shuffles.
  const int shared_bytes = s.width * 8 * static_cast<int>(ceil_div(words_of(fields, false), 2)) + 4;
  const int most_threads =
      std::min(device.max_block_threads, device.max_shared_bytes / shared_bytes);
  if (config.threads > most_threads || config.tile != 0) return std::nullopt;
  const int threads =
      config.threads > 0 ? config.threads : enough_for(policy.threads, most_threads);

  const std::int64_t packs = ceil_div(layout.length, s.depth);
  const int neighbours = std::min(neighbouring_groups(task, s), std::max(threads / 2, 1));
  // Along rows, lanes come before steps, so that each load reads neighbours.
  const int least_slots = s.is_columns ? 1 : enough_for(packs, std::min(plane, threads));
  s.steps = enough_for(ceil_div(packs, least_slots), loads);
  const int slots = enough_for(ceil_div(packs, s.steps), threads / neighbours);
  s.groups = threads / slots;
  s.lanes = s.is_columns ? enough_for(slots, plane / s.groups) : least_slots;
  s.workers = slots / s.lanes;
  s.tiles = ceil_div(packs, std::int64_t{slots} * s.steps);
  const std::int64_t groups = layout.rows / s.width;
  s.batch = enough_for(ceil_div(groups, s.groups), loads / s.steps);
  s.sets = ceil_div(groups, std::int64_t{s.groups} * s.batch);
  return s;
}

std::string to_string(const Schedule& s) {
  return fmt::format("scan-{} pack={}x{} lanes={} steps={} workers={} groups={} batch={} tiles={}",
                     s.is_columns ? "columns" : "rows", s.width, s.depth, s.lanes, s.steps,
                     s.workers, s.groups, s.batch, s.tiles);
}

}  // namespace treefold::gpu::scan
