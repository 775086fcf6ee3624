// What the other tests cannot reach: which GPU kernels are compiled and launched, and problems
// large enough that Hopper's blocks each take many items.
#include <fmt/core.h>

#include <algorithm>

#include "backend/cuda/cuda.hpp"
#include "backend/gpu/attention/attention.hpp"
#include "backend/gpu/attention/launches.hpp"
#include "backend/gpu/codegen/prelude.hpp"
#include "conformance/parallel_for.hpp"
#include "drivers/idle_driver.hpp"
#include "problem.hpp"
#include "support/compare.hpp"
#include "support/coverage.hpp"
#include "treefold/plan.hpp"

namespace treefold::test {
namespace {

using enum DType;
using gpu::attention::KernelKind;
using graph::AttentionPass;

constexpr Device first_cuda{DeviceKind::Cuda, 0};

/// Causal, with 32 heads of queries and views of a cache of 8.
graph::AttentionTask task_on_cache(AttentionPass pass, std::int64_t queries, std::int64_t keys,
                                   bool has_mask = false) {
  const auto dense = [](DType type, const Dims& shape) {
    return TensorView::contiguous(nullptr, type, shape);
  };
  const TensorView q = dense(BFloat16, {2, 32, queries, 128});
  const TensorView k = dense(BFloat16, {2, 8, 1 << 20, 128}).slice(token_axis, 0, keys);
  std::vector views{q, k, k};
  if (has_mask) views.push_back(dense(Bool, {queries, keys}).broadcast_to({2, 32, queries, keys}));
  views.push_back(q);
  if (pass == AttentionPass::Backward) {
    views.insert(views.end(), {q, dense(Float32, {2, 32, queries, 1}), q, k, k});
  }
  return make_attention_task(pass, true, 1, has_mask, views);
}

TEST(GpuAttention, AGrowingCacheCompilesNothing) {
  IdleDriver driver;
  gpu::compile_task(driver, task_on_cache(AttentionPass::Forward, 7, 7), {});
  const std::size_t kernels = driver.kernels();
  for (const int keys : {1, 8, 513, 100'000}) {
    gpu::compile_task(driver, task_on_cache(AttentionPass::Forward, 1, keys), {});
  }
  EXPECT_EQ(driver.kernels(), kernels);
}

TEST(GpuAttention, TensorCoresLaunchOnlyWhatTheFirstCallCompiled) {
  const IdleDriver driver;
  for (const AttentionPass pass : {AttentionPass::Forward, AttentionPass::Backward}) {
    for (const bool has_mask : {false, true}) {
      const std::vector compiled = gpu::attention::kernels_of(pass, true, has_mask);
      for (const auto& [queries, keys] : {std::pair{1, 1}, {1, 9000}, {300, 9000}, {5000, 5000}}) {
        const graph::AttentionTask task = task_on_cache(pass, queries, keys, has_mask);
        const bool splits = gpu::attention::should_store_segments(task, true, driver);
        for (const auto& launch :
             gpu::attention::plan_launches(task, {true, splits}, driver).kernels) {
          EXPECT_EQ(std::ranges::count(compiled, launch.kind), 1) << queries << " x " << keys;
        }
      }
    }
  }
}

TEST(GpuAttention, TensorCoresThatFailTheCheckAreNotUsed) {
  IdleDriver driver;
  const auto schedule =
      gpu::schedule_task(driver, task_on_cache(AttentionPass::Forward, 64, 64), {}).value();
  EXPECT_TRUE(schedule.description.starts_with("ordinary")) << schedule.description;
  ASSERT_EQ(schedule.notes.size(), 1);
  EXPECT_NE(schedule.notes[0].find("failed their known-answer check"), std::string::npos);
}

TEST(GpuAttention, ALongCacheIsSplitUnlessATuningSaysOtherwise) {
  IdleDriver driver;
  const auto is_split = [&](std::int64_t queries, std::int64_t keys, int tile) {
    const auto task = task_on_cache(AttentionPass::Forward, queries, keys);
    return gpu::schedule_task(driver, task, {.tile = tile}).value().description.ends_with("split");
  };
  EXPECT_TRUE(is_split(1, 4096, 0));
  EXPECT_FALSE(is_split(1, 512, 0));
  EXPECT_FALSE(is_split(600, 600, 0));
  EXPECT_FALSE(is_split(1, 4096, 1));
  EXPECT_TRUE(is_split(600, 600, 2));
  EXPECT_FALSE(
      gpu::schedule_task(driver, task_on_cache(AttentionPass::Forward, 1, 512), {.tile = 2}));
}

// Each kind of kernel takes the next variant in turn, or under full coverage all of them.
TEST(GpuAttention, NvrtcCompilesEachKernel) {
  using gpu::attention::MaskType;
  std::vector<gpu::attention::Variant> variants;
  for (const int columns : {64, 128, 256}) {
    for (const DType type : {BFloat16, Float16, Float32, Float64}) {
      for (int mask = MaskType::NoMask; mask <= MaskType::Float32Mask; ++mask) {
        variants.push_back({type, columns, static_cast<MaskType>(mask)});
      }
    }
  }
  std::vector<std::pair<KernelKind, gpu::attention::Variant>> kernels;
  for (int number = 0; number <= static_cast<int>(KernelKind::TensorKeys); ++number) {
    const auto kind = static_cast<KernelKind>(number);
    for (const gpu::attention::Variant& variant : variants) {
      if (uses_tensor_cores(kind) && size_of(variant.type) != 2) continue;
      kernels.emplace_back(kind, variant);
      if (coverage() != Coverage::Full) break;
    }
    std::ranges::rotate(variants, variants.begin() + 17);
  }
  if (cuda::list_devices().empty()) {
    try {
      cuda::compile_cubin("", "sm_90a");
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }
  parallel_for(kernels.size(), [&](std::size_t i) {
    const auto& [kind, variant] = kernels[i];
    const std::string source = gpu::prelude({}, {}) + kernel_source(kind, variant);
    EXPECT_TRUE(cuda::compile_cubin(source, uses_tensor_cores(kind) ? "sm_90a" : "sm_75")
                    .starts_with("\177ELF"));
  });
}

void expect_cuda_gives_cpu_bits(const AttentionProblem& problem) {
  EXPECT_TRUE(same_bits(problem.run({}, OfValues), problem.run(first_cuda, OfValues)))
      << problem.description();
}

TEST(GpuAttention, BlocksTakeManyItemsOnCuda) {
  if (cuda::list_devices().empty()) GTEST_SKIP() << "no CUDA device";
  for (const std::int64_t size : {64, 128, 256}) {
    for (const Heads& shape : {Heads{150, 4, 2, /*queries=*/40, /*keys=*/70, size},
                               Heads{60, 4, 1, /*queries=*/1, /*keys=*/1300, size},
                               Heads{1, 3, 1, /*queries=*/700, /*keys=*/1200, size}}) {
      AttentionProblem problem(size == 128 ? BFloat16 : Float16, shape);
      for (const bool causal : {false, true}) {
        problem.causal = causal;
        expect_cuda_gives_cpu_bits(problem);
      }
    }
  }
}

TEST(GpuAttention, ATileHasManyFirstKeysOnCuda) {
  if (cuda::list_devices().empty()) GTEST_SKIP() << "no CUDA device";
  constexpr std::int64_t length = 700;
  for (const std::int64_t size : {64, 128, 256}) {
    AttentionProblem problem(BFloat16, {.queries = length, .keys = length, .size = size});
    problem.causal = true;
    problem.mask = mask_of(Bool, length, length, [](std::int64_t query, std::int64_t key) {
      return key >= (query < 650 ? 37 : query < 660 ? 650 : query - 530) && query % 99 != 0;
    });
    expect_cuda_gives_cpu_bits(problem);
  }
}

TEST(GpuAttention, TuningKeepsTheBitsOnCuda) {
  if (cuda::list_devices().empty()) GTEST_SKIP() << "no CUDA device";
  const AttentionProblem problem(BFloat16, {2, 4, 2, /*queries=*/50, /*keys=*/1500});
  const Tensor k = place(problem.k, first_cuda);
  const ReduceOptions options{.other = k, .values = k, .tune = TuneMode::On};
  EXPECT_EQ(prepare(Reduction::Attention, place(problem.q, first_cuda), options).explain().origin,
            "tuned");
  EXPECT_TRUE(same_bits(problem.run({}, Result), problem.run(first_cuda, Result, options)));
}

}  // namespace
}  // namespace treefold::test
