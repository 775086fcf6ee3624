// Runs tile code on many threads. They take batches of whole blocks or, if rows are split, the
// pieces of one pass at a time.
#include "backend/cpu/tile/executable.hpp"

#include <atomic>
#include <utility>
#include <vector>

#include "backend/cpu/layout/output_transpose.hpp"
#include "backend/cpu/platform/pool.hpp"
#include "backend/cpu/schedule/policy.hpp"
#include "backend/cpu/tile/interpreter.hpp"
#include "core/float_environment.hpp"

namespace treefold::cpu {
namespace {

class TileExecutable final : public backend::Executable {
 public:
  TileExecutable(const graph::FoldTask& task, Tiling tiling, const InstructionSet& isa)
      : rows_(task.layout.rows),
        code_(compile_tile_code(task, std::move(tiling), isa)),
        tiling_(code_.tiling) {}

  backend::Schedule schedule() const override { return tiling_.schedule; }
  std::string source() const override { return to_string(code_); }

  std::size_t workspace_bytes() const override {
    return tiling_.pieces == 1 ? 0 : rows_ * tiling_.pieces * code_.state_bytes;
  }

  void run(std::span<void* const> operands, void* workspace, Stream /*stream*/) const override {
    const DefaultFloatEnvironment environment;
    if (tiling_.pieces > 1) return run_split(operands, workspace);
    if (tiling_.threads == 1) {
      return Interpreter(code_, operands, nullptr).run_blocks({0, tiling_.blocks});
    }
    parallel_for(tiling_.batches, tiling_.threads, [&](Item batch) {
      Interpreter(code_, operands, nullptr)
          .run_blocks(part_of(tiling_.blocks, tiling_.batches, batch.index), batch.goes_on);
    });
  }

 private:
  void run_split(std::span<void* const> operands, void* workspace) const {
    if (may_end_at_once() && Interpreter(code_, operands, workspace).try_first_positions()) return;
    const int row_threads = threads_for(rows_);
    for (int index = 0; index < std::ssize(code_.passes); ++index) {
      const Pass& pass = code_.passes[index];
      const bool has_tiles = !pass.tile_steps.empty();
      const std::int64_t parts = has_tiles ? tiling_.parts() : 1;
      std::vector<std::atomic<std::int64_t>> first_settled(pass.can_settle ? tiling_.blocks : 0);
      for (auto& piece : first_settled) piece.store(tiling_.pieces, std::memory_order_relaxed);
      parallel_for(tiling_.blocks * parts, has_tiles ? tiling_.threads : row_threads,
                   [&](Item item) {
                     const std::int64_t block = item.index / parts;
                     Interpreter(code_, operands, workspace)
                         .run_part(index, block, item.index % parts, item.goes_on && has_tiles,
                                   pass.can_settle ? &first_settled[block] : nullptr);
                   });
      if (!pass.stacks.empty()) merge_pieces(index, operands, workspace);
    }
  }

  /// Waking the threads would take longer than such a call.
  bool may_end_at_once() const {
    return code_.passes.size() == 2 && code_.passes[0].can_settle &&
           code_.passes[1].tile_steps.empty() && tiling_.blocks == 1 && tiling_.along &&
           !tiling_.input_transpose;
  }

  /// The states lie in the caches of other cores, so even a few blocks are worth sharing.
  void merge_pieces(int pass, std::span<void* const> operands, void* workspace) const {
    const int threads = threads_for(rows_ * tiling_.pieces);
    const std::int64_t width =
        round_up(ceil_div(tiling_.rows, ceil_div(threads, tiling_.blocks)), packet);
    const std::int64_t parts = ceil_div(tiling_.rows, width);
    parallel_for(tiling_.blocks * parts, threads, [&](std::int64_t item) {
      Interpreter(code_, operands, workspace).merge_pieces(pass, item / parts, item % parts, width);
    });
  }

  /// Those that the work on so many states can keep busy.
  int threads_for(std::int64_t states) const {
    return static_cast<int>(
        std::min<std::int64_t>(tiling_.threads, 1 + states / code_policy.states_per_thread));
  }

  std::int64_t rows_;
  TileCode code_;
  const Tiling& tiling_;
};

}  // namespace

std::unique_ptr<backend::Executable> make_executable(const graph::FoldTask& task,
                                                     const backend::TuningConfig& config,
                                                     const InstructionSet& isa) {
  if (auto tiled = try_macro_tiles(task, config, isa)) return tiled;
  return std::make_unique<TileExecutable>(task, choose_tiling(task, config, isa), isa);
}

}  // namespace treefold::cpu
