// That NVRTC compiles each kind of kernel, which needs no GPU.
#include <gtest/gtest.h>

#include "backend/cuda/cuda.hpp"
#include "backend/gpu/codegen/prelude.hpp"
#include "backend/gpu/segments/launches.hpp"
#include "ops/segments.hpp"
#include "support/coverage.hpp"

namespace treefold::test {
namespace {

TEST(SegmentKernels, CompileForCuda) {
  const gpu::Capabilities capabilities{.max_block_threads = 1024, .overlaps_launches = true};
  const DeviceInfo device{.min_plane_width = 32, .max_plane_width = 32};
  try {
    cuda::compile_cubin("", "sm_90");
  } catch (const Error& error) {
    if (may_skip()) GTEST_SKIP() << error.what();
    throw;
  }
  const auto compile = [&](Reduction op, DType type, const Dims& shape, graph::Grouping grouping) {
    const TensorView ids = TensorView::contiguous(nullptr, DType::Int64, {shape[0]});
    const ops::Call call = ops::check_segment_call(op, TensorView::contiguous(nullptr, type, shape),
                                                   Segments::from_ids(ids, 100), {});
    graph::SegmentTask task = ops::make_segment_task(call, grouping, 100, {});
    task.empty_results = {0};
    for (const std::string& source : gpu::segments::plan_launches(task, capabilities).sources) {
      EXPECT_NO_THROW(cuda::compile_cubin(gpu::prelude(device, capabilities) + source, "sm_90"));
    }
  };
  compile(Reduction::Sum, DType::Float32, {100'000}, graph::Grouping::Offsets);
  compile(Reduction::Sum, DType::BFloat16, {100'000, 64}, graph::Grouping::Ids);
  compile(Reduction::Norm, DType::BFloat16, {100'000}, graph::Grouping::Table);
}

}  // namespace
}  // namespace treefold::test
