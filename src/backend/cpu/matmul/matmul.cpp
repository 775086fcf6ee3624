// Shares the tiles of a matrix product among the threads.
#include "backend/cpu/matmul/matmul.hpp"

#include <fmt/core.h>

#include "backend/cpu/matmul/split.hpp"
#include "backend/cpu/matmul/tile.hpp"
#include "backend/cpu/platform/pool.hpp"
#include "core/float_environment.hpp"

namespace treefold::cpu {
namespace {

using graph::MatmulStep;
using graph::MatmulTask;

/// Small tiles are handed out in runs, this many for each thread.
constexpr std::int64_t runs_per_thread = 32;

MatmulKernels kernels_of(const MatmulTask& task, const InstructionSet& isa) {
  return task.step == MatmulStep::Group ? group_kernels(isa, task.a.type)
                                        : fma_kernels(isa, task.accumulator);
}

MatmulSetup set_up(const MatmulTask& task, const backend::TuningConfig& config,
                   const InstructionSet& isa) {
  const MatmulKernels kernels = kernels_of(task, isa);
  return {task, choose_tiling(task, config, kernels), kernels, isa};
}

Matrices matrices_at(const MatmulTask& task, Matrices matrices, std::int64_t index) {
  for (int axis = task.batch.size() - 1; axis >= 0; index /= task.batch[axis--]) {
    const std::int64_t place = index % task.batch[axis];
    matrices.a += place * task.a.batch_strides[axis];
    matrices.b += place * task.b.batch_strides[axis];
    matrices.result += place * task.result.batch_strides[axis];
    if (task.bias) matrices.bias += place * task.bias->batch_strides[axis];
  }
  return matrices;
}

/// `whole_k` is more than the task's k if its first batch axis is the splits of a product.
void multiply_tiles(const MatmulSetup& setup, const Matrices& first, std::int64_t whole_k) {
  const MatmulTask& task = setup.task;
  const MatmulTiling& tiling = setup.tiling;
  const std::int64_t down = ceil_div(task.m, tiling.rows);
  const std::int64_t across = ceil_div(task.n, tiling.columns);
  const std::int64_t tiles = element_count(task.batch) * down * across;
  const std::int64_t of_split = whole_k > task.k ? tiles / task.batch[0] : tiles;
  const std::int64_t runs = std::min(tiles, runs_per_thread * tiling.threads);
  parallel_for(runs, tiling.threads, [&](std::int64_t run) {
    TileMultiplier multiplier(setup);
    const Range mine = part_of(tiles, runs, run);
    for (std::int64_t tile = mine.first; tile < mine.end(); ++tile) {
      const std::int64_t row = tile / across % down * tiling.rows;
      const std::int64_t column = tile % across * tiling.columns;
      multiplier.run(matrices_at(task, first, tile / across / down),
                     {row, std::min(tiling.rows, task.m - row)},
                     {column, std::min(tiling.columns, task.n - column)},
                     std::min(task.k, whole_k - tile / of_split * task.k));
    }
  });
}

class MatmulExecutable final : public backend::Executable {
 public:
  MatmulExecutable(const MatmulTask& task, bool is_transposed, const backend::TuningConfig& config,
                   const InstructionSet& isa)
      : k_(task.k), is_transposed_(is_transposed), setup_(set_up(task, config, isa)) {
    const std::int64_t terms = choose_split(task, setup_.tiling);
    if (terms >= k_) return;
    const SplitProduct split = split_product(task, terms);
    setup_ = set_up(split.parts, config, isa);
    join_ = set_up(split.join, config, isa);
    workspace_bytes_ = split.workspace_bytes;
  }

  backend::Schedule schedule() const override {
    const std::string splits = join_ ? fmt::format(" splits={}", join_->task.k) : "";
    return {
        .strategy = {.use_planes = true, .shared = false},
        .description = to_string(setup_.tiling) + splits + (is_transposed_ ? " transposed" : "")};
  }

  std::string source() const override {
    return fmt::format(
        "for each tile:\n  for each chain of {} terms:\n    take {} steps\n    join it to the "
        "tree\n  add any bias, round and store\n",
        setup_.task.block, to_string(setup_.task.step));
  }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(std::span<void* const> operands, void* workspace, Stream /*stream*/) const override {
    const DefaultFloatEnvironment environment;
    const auto bytes = [](void* data) { return static_cast<std::byte*>(data); };
    const Matrices given{.a = bytes(operands[is_transposed_ ? 1 : 0]),
                         .b = bytes(operands[is_transposed_ ? 0 : 1]),
                         .bias = bytes(operands[2]),
                         .result = bytes(operands.back())};
    if (!join_) return multiply_tiles(setup_, given, k_);
    multiply_tiles(setup_, {given.a, given.b, nullptr, bytes(workspace)}, k_);
    float single = 1;
    double wide = 1;
    std::byte* const one =
        join_->task.accumulator == DType::Float32 ? bytes(&single) : bytes(&wide);
    multiply_tiles(*join_, {one, bytes(workspace), given.bias, given.result}, join_->task.k);
  }

 private:
  std::int64_t k_;
  bool is_transposed_;
  MatmulSetup setup_;
  std::optional<MatmulSetup> join_;  ///< If k is split.
  std::size_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<backend::Executable> executable_for(const MatmulTask& task,
                                                    const backend::TuningConfig& config,
                                                    const InstructionSet& isa) {
  const bool transposes = prefers_transposed(task, kernels_of(task, isa));
  return std::make_unique<MatmulExecutable>(transposes ? transposed(task) : task, transposes,
                                            config, isa);
}

}  // namespace treefold::cpu
