// Shares the tiles of a matrix product among the threads.
#include "backend/cpu/matmul/matmul.hpp"

#include <fmt/core.h>

#include "backend/cpu/matmul/tile.hpp"
#include "backend/cpu/platform/pool.hpp"
#include "core/float_environment.hpp"

namespace treefold::cpu {
namespace {

using graph::MatmulStep;
using graph::MatmulTask;

/// Small tiles are handed out in runs, this many for each thread.
constexpr std::int64_t runs_per_thread = 32;

class MatmulExecutable final : public backend::Executable {
 public:
  MatmulExecutable(MatmulSetup setup, bool is_transposed)
      : setup_(std::move(setup)), is_transposed_(is_transposed) {}

  backend::Schedule schedule() const override {
    return {.strategy = {.use_planes = true, .shared = false},
            .description = to_string(setup_.tiling) + (is_transposed_ ? " transposed" : "")};
  }

  std::string source() const override {
    return fmt::format(
        "for each tile:\n  for each chain of {} terms:\n    take {} steps\n    join it to the "
        "tree\n  add any bias, round and store\n",
        setup_.task.block, to_string(setup_.task.step));
  }

  std::size_t workspace_bytes() const override { return 0; }

  void run(std::span<void* const> operands, void* /*workspace*/, Stream /*stream*/) const override {
    const DefaultFloatEnvironment environment;
    const MatmulTask& task = setup_.task;
    const MatmulTiling& tiling = setup_.tiling;
    const std::int64_t down = ceil_div(task.m, tiling.rows);
    const std::int64_t across = ceil_div(task.n, tiling.columns);
    const std::int64_t tiles = element_count(task.batch) * down * across;
    const std::int64_t runs = std::min(tiles, runs_per_thread * tiling.threads);
    parallel_for(runs, tiling.threads, [&](std::int64_t run) {
      TileMultiplier multiplier(setup_);
      const Range mine = part_of(tiles, runs, run);
      for (std::int64_t tile = mine.first; tile < mine.end(); ++tile) {
        const std::int64_t row = tile / across % down * tiling.rows;
        const std::int64_t column = tile % across * tiling.columns;
        multiplier.run(matrices_at(operands, tile / across / down),
                       {row, std::min(tiling.rows, task.m - row)},
                       {column, std::min(tiling.columns, task.n - column)});
      }
    });
  }

 private:
  Matrices matrices_at(std::span<void* const> operands, std::int64_t index) const {
    const MatmulTask& task = setup_.task;
    const auto locate = [&](void* data, const graph::MatrixOperand& operand) {
      auto* matrix = static_cast<std::byte*>(data);
      std::int64_t rest = index;
      for (int axis = task.batch.size() - 1; axis >= 0; rest /= task.batch[axis--]) {
        matrix += rest % task.batch[axis] * operand.batch_strides[axis];
      }
      return matrix;
    };
    return {.a = locate(operands[is_transposed_ ? 1 : 0], task.a),
            .b = locate(operands[is_transposed_ ? 0 : 1], task.b),
            .bias = task.bias ? locate(operands[2], *task.bias) : nullptr,
            .result = locate(operands.back(), task.result)};
  }

  MatmulSetup setup_;
  bool is_transposed_;
};

}  // namespace

std::unique_ptr<backend::Executable> executable_for(const MatmulTask& task,
                                                    const backend::TuningConfig& config,
                                                    const InstructionSet& isa) {
  const MatmulKernels kernels = task.step == MatmulStep::Group ? group_kernels(isa, task.a.type)
                                                               : fma_kernels(isa, task.accumulator);
  const bool transposes = prefers_transposed(task, kernels);
  const MatmulTask oriented = transposes ? transposed(task) : task;
  return std::make_unique<MatmulExecutable>(
      MatmulSetup(oriented, choose_tiling(oriented, config, kernels), kernels, isa), transposes);
}

}  // namespace treefold::cpu
