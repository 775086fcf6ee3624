// What the public calls cannot reach: every tile and split of the GPU kernels, the bound on their
// workspace, and the check of the tensor cores.
#include <fmt/core.h>

#include "backend/cuda/cuda.hpp"
#include "backend/gpu/codegen/prelude.hpp"
#include "backend/gpu/matmul/choose.hpp"
#include "backend/gpu/matmul/executable.hpp"
#include "backend/gpu/matmul/known_answers.hpp"
#include "backend/gpu/matmul/launches.hpp"
#include "backend/gpu/matmul/matmul.hpp"
#include "backend/gpu/matmul/source.hpp"
#include "backend/opencl/opencl.hpp"
#include "conformance/parallel_for.hpp"
#include "drivers/cuda_capture.hpp"
#include "drivers/idle_driver.hpp"
#include "support/compare.hpp"
#include "support/tensors.hpp"
#include "treefold/reduce.hpp"

namespace treefold::test {
namespace {

using enum DType;
using gpu::matmul::Policy;
using gpu::matmul::Tile;

struct Product {
  DType type;
  std::int64_t m, n, k, block;
  int transposed = 0;  ///< Bit 0 for a, and bit 1 for b.

  /// With dense operands and a result of the same type.
  graph::MatmulTask task() const {
    const auto dense = [&](std::int64_t rows, std::int64_t columns, bool by_columns) {
      const int size = size_of(type);
      return graph::MatrixOperand{
          .type = type,
          .alignment = 16,
          .row_stride = rows == 1 ? 0 : size * (by_columns ? 1 : columns),
          .column_stride = columns == 1 ? 0 : size * (by_columns ? rows : 1)};
    };
    return {.step = size_of(type) == 2 ? graph::MatmulStep::Group : graph::MatmulStep::Fma,
            .accumulator = type == Float64 ? Float64 : Float32,
            .block = block,
            .m = m,
            .n = n,
            .k = k,
            .a = dense(m, k, (transposed & 1) != 0),
            .b = dense(k, n, (transposed & 2) != 0),
            .result = dense(m, n, false)};
  }
};

/// Runs on two compute units, so that every block takes several items.
void expect_cpu_bits(gpu::Driver& driver, const Product& product, const Tile& tile, int splits) {
  const auto [type, m, n, k, block, transposed] = product;
  SCOPED_TRACE(fmt::format("{} {}x{}x{}, block {}, transposed {}, tile {}, {} splits",
                           to_string(type), m, n, k, block, transposed, to_string(tile), splits));
  const auto factor = [&](const Dims& shape, int bit) {
    const Tensor values = random_tensor({product.type, shape}, bit, Values::Special, 20'000);
    return (product.transposed & bit) != 0 ? store(values, {.order = {1, 0}}) : values;
  };
  const std::array tensors{factor({m, k}, 1), factor({k, n}, 2), random_tensor({type, {m, n}}, 3)};
  const graph::MatmulTask task = product.task();
  const auto executable =
      make_executable(driver, task, make_tiling(task, tile, splits, 2), backend::Schedule{});

  std::vector<std::shared_ptr<void>> memory;
  std::vector<void*> operands;
  for (const Tensor& tensor : tensors) {
    const std::size_t bytes = element_count(tensor.view().shape) * size_of(type);
    operands.push_back(memory.emplace_back(driver.allocate(bytes, {})).get());
    driver.copy(operands.back(), tensor.view().data, bytes, backend::Direction::ToDevice, {});
  }
  executable->run(operands, driver.allocate(executable->workspace_bytes(), {}).get(), {});
  driver.copy(tensors[2].view().data, operands[2], m * n * size_of(type),
              backend::Direction::ToHost, {});
  EXPECT_TRUE(same_bits(matmul(tensors[0], tensors[1], {.block = block}), tensors[2]));
}

/// Whole stages in one chain; odd sizes, with a tree that reaches the workspace; and many splits.
void expect_tile_is_right(gpu::Driver& driver, DType type, const Tile& tile, int transposed) {
  const std::int64_t block = size_of(type) == 2 ? 48 : 7;
  const std::int64_t m = 2 * tile.m + 8;
  const std::int64_t n = tile.n + 24;
  expect_cpu_bits(driver, {type, m, n, 3 * tile.k + 8, 4096, transposed}, tile, 1);
  expect_cpu_bits(driver, {type, m - 3, n - 1, 23 * block - 2, block, transposed}, tile, 1);
  expect_cpu_bits(driver, {type, m - 3, n - 1, 23 * block - 2, block, transposed}, tile, 16);
}

TEST(GpuMatmul, ACudaTileIsRightOnOpenCl) {
  if (opencl::list_devices().empty()) GTEST_SKIP() << "no OpenCL device";
  expect_tile_is_right(*opencl::open_driver(0), Float32, gpu::matmul::float32_policy.tiles[3].tile,
                       3);
}

TEST(GpuMatmul, EveryTileIsRightOnCuda) {
  if (cuda::list_devices().empty()) GTEST_SKIP() << "no CUDA device";
  const std::unique_ptr<gpu::Driver> driver = cuda::open_driver(0);
  const auto check = [&](const Policy& policy, DType even, DType odd) {
    parallel_for(4 * policy.tiles.size(), [&](std::size_t i) {
      expect_tile_is_right(*driver, (i + i / 4) % 2 == 0 ? even : odd, policy.tiles[i / 4].tile,
                           static_cast<int>(i % 4));
    });
  };
  check(gpu::matmul::float32_policy, Float32, Float32);
  check(gpu::matmul::wide_sum_policy, Float64, Float64);
  check(gpu::matmul::group_step_policy, BFloat16, Float16);
  if (driver->capabilities().has_wgmma) check(gpu::matmul::tensor_core_policy, BFloat16, Float16);
}

TEST(GpuMatmul, TensorCoresAreCheckedDuringACapture) {
  if (cuda::list_devices().empty()) GTEST_SKIP() << "no CUDA device";
  const std::unique_ptr<gpu::Driver> driver = cuda::open_driver(0);
  if (!driver->capabilities().has_wgmma) GTEST_SKIP() << "no Hopper GPU";
  CudaCapture capture;
  capture.record([&] {
    EXPECT_TRUE(gpu::matmul::tensor_cores_give_known_answers(*driver, BFloat16));
    EXPECT_TRUE(gpu::matmul::tensor_cores_give_known_answers(*driver, Float16));
    EXPECT_TRUE(driver->is_capturing(capture.stream()));
  });
}

TEST(GpuMatmul, NvrtcCompilesEachKernel) {
  graph::MatmulTask task = Product{Float16, 9, 9, 9, 16, 1}.task();
  task.bias = task.result;
  const auto& tiles = gpu::matmul::tensor_core_policy.tiles;
  const std::vector<std::pair<std::string, std::string>> kernels{
      {"sm_90a", multiply_source(task, tiles[3].tile)},
      {"sm_90a", multiply_source(Product{BFloat16, 9, 9, 9, 16, 2}.task(), tiles.back().tile)},
      {"sm_75", multiply_source(task, gpu::matmul::group_step_policy.tiles.back().tile)},
      {"sm_90a", gpu::matmul::pack_source(task)},
      {"sm_90a", gpu::matmul::join_source(task)}};
  try {
    for (const auto& [target, source] : kernels) {
      EXPECT_TRUE(
          cuda::compile_cubin(gpu::prelude({}, {}) + source, target).starts_with("\177ELF"));
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Unavailable) GTEST_SKIP() << error.what();
    throw;
  }
}

TEST(GpuMatmul, TheWorkspaceIsBounded) {
  for (const auto& [policy, type] : {std::pair{&gpu::matmul::tensor_core_policy, BFloat16},
                                     {&gpu::matmul::float32_policy, Float32},
                                     {&gpu::matmul::wide_sum_policy, Float64}}) {
    for (const Product& product :
         {Product{type, 8192, 4096, 128'256, 512}, Product{type, 1024, 2048, 1 << 24, 16},
          Product{type, 128, 4096, 14'336, 64, 2}}) {
      for (const gpu::matmul::TimedTile& timed : policy->tiles) {
        for (const int splits : {1, 4, 1000}) {
          const graph::MatmulTask task = product.task();
          const auto tiling = make_tiling(task, timed.tile, splits, 132);
          EXPECT_LE(plan_launches(task, tiling, {}).workspace_bytes, 64 << 20);
        }
      }
    }
  }
}

TEST(GpuMatmul, TheTileFollowsTheShapeOrATuning) {
  const auto choose = [](const Product& product, const backend::TuningConfig& config) {
    return choose_tiling(product.task(), gpu::matmul::tensor_core_policy, config, 132);
  };
  const Product large{BFloat16, 8192, 4096, 4096, 4096};
  EXPECT_EQ(choose(large, {}).value().tile.n, 256);
  EXPECT_EQ(choose(large, {.tile = 2}).value().tile.n, 192);
  EXPECT_FALSE(choose(large, {.tile = gpu::matmul::max_tiles}));
  EXPECT_EQ(choose({BFloat16, 8192, 4096, 4096, 512}, {}).value().node_bytes, 0);
  EXPECT_EQ(choose({BFloat16, 1, 4096, 4096, 4096}, {}).value().tile.m, 16);
  EXPECT_GT(choose({BFloat16, 1, 256, 128'256, 4096}, {}).value().splits, 1);
}

TEST(GpuMatmul, TensorCoresThatFailTheCheckAreNotUsed) {
  IdleDriver driver;
  const auto schedule =
      gpu::compile_task(driver, Product{BFloat16, 64, 64, 64, 64}.task(), {})->schedule();
  EXPECT_TRUE(schedule.description.starts_with("ordinary")) << schedule.description;
  ASSERT_EQ(schedule.notes.size(), 1);
  EXPECT_NE(schedule.notes[0].find("failed their known-answer check"), std::string::npos);
}

TEST(GpuMatmul, ANewNumberOfRowsCompilesNothing) {
  IdleDriver driver;
  const auto prepare_layer = [&](std::int64_t rows) {
    gpu::compile_task(driver, Product{Float32, rows, 777, 4096, 512, 2}.task(), {});
    gpu::compile_task(driver, Product{Float32, 777, 4096, rows, 512, 1}.task(), {});
  };
  prepare_layer(1);
  const std::size_t kernels = driver.kernels();
  for (const int rows : {2, 16, 17, 128, 1000, 100'000}) prepare_layer(rows);
  EXPECT_EQ(driver.kernels(), kernels);
}

}  // namespace
}  // namespace treefold::test
