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
  int loads = 16;
  int opencl_loads = 4;  ///< PoCL takes long to compile more.

  // Registers, as words of 4 bytes. A block loads nothing while it looks back, so memory is busy
  // only if a compute unit's blocks hold many bytes of input between them.
  int state_words = 48;  ///< For a thread's states,
  int spare_words = 32;  ///< and for all else.
  /// The same in long rows of small elements, whose states hold fewer bytes of input.
  int widened_state_words = 64;
  int widened_spare_words = 16;
  int unit_words = 65536;     ///< What a compute unit has.
  int pack_words = 16;        ///< For the states of one pack of a row,
  int column_pack_words = 4;  ///< or of columns, each of which has trees of its own to build.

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
  int count = enough_for(max_alignment / size,
                         (is_columns ? policy.column_pack_words : policy.pack_words) / state_words);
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

/// What a schedule is built from.
struct Resources {
  int threads;
  int neighbours;  ///< The least groups in a block.
  int plane;       ///< The threads that can shuffle.
  int loads;       ///< Packs of a thread.
};

/// Completes a schedule that has its pack.
Schedule divide(const graph::Layout& layout, Schedule s, const Resources& given) {
  const auto [threads, neighbours, plane, loads] = given;
  const std::int64_t packs = ceil_div(layout.length, s.depth);
  // Along rows, lanes come before steps, so that each load reads neighbours.
  const int least_slots = s.is_columns ? 1 : enough_for(packs, std::min(plane, threads));
  s.steps = enough_for(ceil_div(packs, least_slots), loads);
  const int slots = enough_for(ceil_div(packs, s.steps), std::max(threads / neighbours, 2));
  s.groups = threads / slots;
  s.lanes = s.is_columns ? enough_for(slots, plane / s.groups) : least_slots;
  s.workers = slots / s.lanes;
  s.tiles = ceil_div(packs, std::int64_t{slots} * s.steps);
  const std::int64_t groups = layout.rows / s.width;
  s.batch = enough_for(ceil_div(groups, s.groups), loads / s.steps);
  s.sets = ceil_div(groups, std::int64_t{s.groups} * s.batch);
  return s;
}

/// At most: two `WorkerTree`s, the carries of a look-back, a ticket and words for shuffles.
int shared_bytes(const Schedule& s, const std::vector<Field>& fields) {
  const int states = (s.tiles > 1 ? 2 : 1) * s.workers + s.digits() * ceil_log2(s.slots());
  const auto state_bytes = static_cast<int>(round_up(4 * words_of(fields, false), 8));
  return states * s.width * s.groups * state_bytes + 8 + 4 * s.threads();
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
  if (config.threads > device.max_block_threads || config.tile != 0) return std::nullopt;
  const std::vector<Field> fields = fields_of(task.graph);
  const int state_words = words_of(fields, /*within_tile=*/true);
  Schedule s{.is_columns = task.layout.kind != graph::LayoutClass::Rows};
  (s.is_columns ? s.width : s.depth) = choose_pack(task, s.is_columns, state_words);
  const int pack_words = s.pack() * state_words;

  const bool is_cuda = device.dialect == Dialect::Cuda;
  const bool uses_planes =
      config.strategy.value_or(ReduceStrategy::for_device(driver.info(), false)).use_planes;
  const auto loads_in = [&](int words) {
    if (config.loads > 0) return config.loads;
    return enough_for(is_cuda ? policy.loads : policy.opencl_loads, words / pack_words);
  };
  Resources given{.threads = config.threads > 0
                                 ? config.threads
                                 : enough_for(policy.threads, device.max_block_threads),
                  .neighbours = neighbouring_groups(task, s),
                  .plane = uses_planes ? std::min(driver.info().min_plane_width, most_lanes) : 1,
                  .loads = loads_in(policy.state_words)};
  s = divide(task.layout, s, given);

  const bool is_widened = s.tiles > 1 && s.depth > 4 && state_words == 1;
  if (is_widened) {
    given.loads = loads_in(policy.widened_state_words);
    s = divide(task.layout, s, given);
  }
  while (shared_bytes(s, fields) > device.max_shared_bytes) {
    given.threads /= 2;
    given.neighbours = std::max(given.neighbours / 2, 1);
    s = divide(task.layout, s, given);
  }
  if (s.tiles > 1) {
    const int spare_words = is_widened ? policy.widened_spare_words : policy.spare_words;
    s.resident_blocks =
        std::max(policy.unit_words / ((s.steps * pack_words + spare_words) * s.threads()), 1);
  }
  return s;
}

std::string to_string(const Schedule& s) {
  return fmt::format("scan-{} pack={}x{} lanes={} steps={} workers={} groups={} batch={} tiles={}",
                     s.is_columns ? "columns" : "rows", s.width, s.depth, s.lanes, s.steps,
                     s.workers, s.groups, s.batch, s.tiles);
}

}  // namespace treefold::gpu::scan
