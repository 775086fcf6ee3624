// Schedules and runs scans. They are tile code of one pass, whose folds have become scan steps.
#include "backend/cpu/scan/scan.hpp"

#include <algorithm>
#include <atomic>

#include "backend/cpu/platform/pool.hpp"
#include "backend/cpu/tile/interpreter.hpp"
#include "core/fail.hpp"
#include "core/float_environment.hpp"

namespace treefold::cpu {
namespace {

/// These change speed and never bits. They were measured on AMD's Zen 2.
struct ScanPolicy {
  std::int64_t tile_kib = 16;
  std::int64_t shared_tile_kib = 64;  ///< A shared tile must repay its turn at the stack.
  std::int64_t min_row = 32;          ///< Shorter rows are transposed, so that each has a lane.
  std::int64_t min_columns = 16;      ///< Fewer neighbouring columns are transposed into rows.
  std::int64_t lines = 8;             ///< Of a tile of columns, at least.
  /// Lines of a tile that is shared, or that is transposed as it is stored.
  std::int64_t many_lines = 64;
  /// Threads share the positions of columns sooner than each take narrower runs than this.
  std::int64_t min_run_bytes = 1024;
  int batches_per_thread = 8;
  std::int64_t min_prefetched_bytes = 1 << 20;
};
constexpr ScanPolicy scan_policy;

class ScanPlanner {
 public:
  ScanPlanner(const graph::FoldTask& task, const backend::TuningConfig& config,
              const InstructionSet& isa)
      : layout_(task.layout),
        config_(config),
        traits_(task, config, isa),
        is_columns_(layout_.kind != graph::LayoutClass::Rows),
        columns_(layout_.kept.back()) {}

  Tiling plan() && {
    const bool is_long = layout_.length >= scan_policy.min_row;
    tiling_.along = config_.strategy
                        ? config_.strategy->use_planes
                        : is_long && (!is_columns_ || columns_ < scan_policy.min_columns);
    const bool shares = config_.strategy ? config_.strategy->shared : has_too_few_rows();
    const std::int64_t usual = shares ? scan_policy.shared_tile_kib : scan_policy.tile_kib;
    const std::int64_t elements =
        floor_pow2((config_.loads > 0 ? config_.loads : usual) * 1024 / traits_.widest);
    tiling_.along ? shape_rows(elements) : shape_columns(elements, shares);
    tiling_.blocks = layout_.rows / tiling_.period * ceil_div(tiling_.period, tiling_.rows);
    share(shares);
    describe();
    return tiling_;
  }

 private:
  bool has_too_few_rows() const {
    const std::int64_t threads = traits_.threads;
    if (!tiling_.along)
      return layout_.rows * traits_.widest < threads * scan_policy.min_run_bytes && threads > 1;
    const std::int64_t together = is_columns_ ? columns_ : 1;
    const std::int64_t blocks = layout_.rows / together;
    return blocks % threads != 0 && blocks < 4 * threads;
  }

  void shape_rows(std::int64_t elements) {
    // An input or a result that is dense across the rows is copied in runs of this many elements.
    const bool is_crossed = traits_.result.has_dense_lines(false);
    std::int64_t lines =
        is_columns_ || is_crossed ? std::min(columns_, scan_policy.min_columns) : 1;
    tiling_.positions =
        std::min(layout_.length, std::max(floor_pow2(elements / lines), longest_scan_group));
    if (tiling_.positions == layout_.length) {
      lines = std::max(lines, elements / round_up(layout_.length, packet));
    }
    tiling_.rows = std::min(lines, layout_.rows);
    tiling_.period = layout_.rows;
  }

  void shape_columns(std::int64_t elements, bool shares) {
    const bool is_plain = !shares && traits_.result.has_dense_lines(false);
    const std::int64_t lines =
        std::min(is_plain ? scan_policy.lines : scan_policy.many_lines, layout_.length);
    // A block within one run of columns is read where it lies.
    const bool keeps_runs =
        is_columns_ && columns_ >= packet && columns_ * layout_.length >= elements / 4;
    tiling_.period = keeps_runs ? columns_ : layout_.rows;
    const std::int64_t share = ceil_div(layout_.rows, shares ? 1 : traits_.threads);
    const std::int64_t widest = round_up(std::min(share, ceil_div(elements, lines)), packet);
    const std::int64_t even = ceil_div(tiling_.period, ceil_div(tiling_.period, widest));
    tiling_.rows = std::min(round_up(even, packet), tiling_.period);
    const std::int64_t fitting = floor_pow2(elements / round_up(tiling_.rows, packet));
    tiling_.positions = std::min(std::max(fitting, lines), layout_.length);
  }

  void share(bool shares) {
    tiling_.piece = shares ? tiling_.positions : layout_.length;
    tiling_.pieces = ceil_div(layout_.length, tiling_.piece);
    tiling_.threads =
        static_cast<int>(std::min<std::int64_t>(traits_.threads, tiling_.blocks * tiling_.pieces));
    const int batches =
        config_.oversubscribe > 0 ? config_.oversubscribe : scan_policy.batches_per_thread;
    tiling_.batches =
        std::min<std::int64_t>(tiling_.blocks, tiling_.threads > 1 ? tiling_.threads * batches : 1);
    tiling_.prefetches = tiling_.pieces == 1 && traits_.bytes > scan_policy.min_prefetched_bytes;
  }

  void describe() {
    backend::Schedule& schedule = tiling_.schedule;
    schedule.strategy = {.use_planes = tiling_.along, .shared = tiling_.pieces > 1};
    const char* name = is_columns_ ? (tiling_.along ? "narrow-columns" : "columns")
                                   : (tiling_.along ? "rows" : "short-rows");
    schedule.description = fmt::format("{}scan-{} tile={}x{} batches={} threads={}",
                                       tiling_.pieces > 1 ? "split-" : "", name, tiling_.rows,
                                       tiling_.positions, tiling_.batches, tiling_.threads);
    if (traits_.is_forced_to_share && tiling_.pieces == 1) {
      schedule.notes.emplace_back("threads take whole rows: these are too short to share");
    }
  }

  const graph::Layout& layout_;
  const backend::TuningConfig& config_;
  TaskTraits traits_;
  bool is_columns_;
  std::int64_t columns_;  ///< The length of the densest kept axis.
  Tiling tiling_;
};

class Scan final : public backend::Executable {
 public:
  Scan(const graph::FoldTask& task, const backend::TuningConfig& config, const InstructionSet& isa)
      : code_(compile_scan_code(task, ScanPlanner(task, config, isa).plan(), isa)),
        tiling_(code_.tiling) {}

  backend::Schedule schedule() const override { return tiling_.schedule; }
  std::string source() const override { return to_string(code_); }

  std::size_t workspace_bytes() const override {
    return tiling_.pieces == 1 ? 0 : code_.scans.back().shared_offset + code_.scans.back().bytes();
  }

  void run(std::span<void* const> operands, void* workspace, Stream /*stream*/) const override {
    const DefaultFloatEnvironment environment;
    if (tiling_.pieces > 1) return run_shared(operands, static_cast<std::byte*>(workspace));
    parallel_for(tiling_.batches, tiling_.threads, [&](Item batch) {
      Interpreter(code_, operands, nullptr)
          .run_blocks(part_of(tiling_.blocks, tiling_.batches, batch.index), batch.goes_on);
    });
  }

 private:
  /// Tiles are taken in order, so a thread waits only for tiles that running threads have taken.
  void run_shared(std::span<void* const> operands, std::byte* workspace) const {
    for (const ScanStack& scan : code_.scans) scan.start_sharing(workspace);
    std::atomic<std::int64_t> next = 0;
    parallel_for(tiling_.threads, tiling_.threads, [&](std::int64_t /*thread*/) {
      Interpreter interpreter(code_, operands, workspace);
      for (std::int64_t tile = next++; tile < tiling_.blocks * tiling_.pieces; tile = next++) {
        interpreter.run_part(0, tile / tiling_.pieces, tile % tiling_.pieces, false);
      }
    });
  }

  TileCode code_;
  const Tiling& tiling_;
};

}  // namespace

std::unique_ptr<backend::Executable> executable_for(const graph::ScanTask& task,
                                                    const backend::TuningConfig& config,
                                                    const InstructionSet& isa) {
  return std::make_unique<Scan>(graph::FoldTask{task.graph, task.layout_in_order()}, config, isa);
}

}  // namespace treefold::cpu
