#include "backend/cuda/cuda.hpp"

#include <gtest/gtest.h>

#include <thread>

#include "drivers/cuda_capture.hpp"
#include "drivers/scratch_cache.hpp"
#include "support/compare.hpp"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

namespace treefold::test {
namespace {

// Every block adds the size of its cluster, once the kernel before it has ended.
constexpr const char* count_source = R"(
extern "C" __global__ void count(int* total, int) {
  int size = 1;
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
#endif
  atomicAdd(total, size);
}
)";

TEST(CudaApi, MatchesTheToolkitsHeader) {
#ifdef CUDA_VERSION
  using namespace cuda;  // NOLINT(google-build-using-namespace)
  const std::vector<std::array<std::size_t, 2>> pairs{
      {sizeof(LaunchAttribute), sizeof(CUlaunchAttribute)},
      {offsetof(LaunchAttribute, value), offsetof(CUlaunchAttribute, value)},
      {sizeof(LaunchConfig), sizeof(CUlaunchConfig)},
      {offsetof(LaunchConfig, stream), offsetof(CUlaunchConfig, hStream)},
      {offsetof(LaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs)},
      {sizeof(PoolProperties), sizeof(CUmemPoolProps)},
      {offsetof(PoolProperties, device), offsetof(CUmemPoolProps, location.id)},
      {PoolProperties{}.allocation_type, CU_MEM_ALLOCATION_TYPE_PINNED},
      {PoolProperties{}.location_type, CU_MEM_LOCATION_TYPE_DEVICE},
      {LaunchAttribute::ClusterSize, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION},
      {LaunchAttribute::OverlapsPrevious, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION},
      {out_of_memory, CUDA_ERROR_OUT_OF_MEMORY},
      {implicit_capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT},
      {non_blocking, CU_STREAM_NON_BLOCKING},
      {without_timing, CU_EVENT_DISABLE_TIMING},
      {last_default_stream, reinterpret_cast<std::uintptr_t>(CU_STREAM_PER_THREAD)},
      {allow_large_clusters, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED},
      {max_dynamic_shared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES},
      {non_blocking, CU_STREAM_NON_BLOCKING},
      {sizeof(gpu::TensorMap), sizeof(CUtensorMap)},
      {int(MapType::Bits16), CU_TENSOR_MAP_DATA_TYPE_UINT16},
      {int(MapType::Bits32), CU_TENSOR_MAP_DATA_TYPE_UINT32},
      {int(MapSwizzle::Bytes32), CU_TENSOR_MAP_SWIZZLE_32B},
      {int(MapSwizzle::Bytes64), CU_TENSOR_MAP_SWIZZLE_64B},
      {int(MapSwizzle::Bytes128), CU_TENSOR_MAP_SWIZZLE_128B},
      {int(MapPromotion::Bytes256), CU_TENSOR_MAP_L2_PROMOTION_L2_256B},
      {release_threshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD},
      {relaxed_capture, CU_STREAM_CAPTURE_MODE_RELAXED},
      {int(DeviceAttribute::WarpSize), CU_DEVICE_ATTRIBUTE_WARP_SIZE},
      {int(DeviceAttribute::Multiprocessors), CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
      {int(DeviceAttribute::L2CacheBytes), CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
      {int(DeviceAttribute::CapabilityMajor), CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
      {int(DeviceAttribute::CapabilityMinor), CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
      {int(DeviceAttribute::HasMemoryPools), CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED},
      {int(DeviceAttribute::HasClusters), CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH}};
  for (std::size_t i = 0; i < pairs.size(); ++i) EXPECT_EQ(pairs[i][0], pairs[i][1]) << i;
#else
  GTEST_SKIP() << "no cuda.h";
#endif
}

TEST(Nvrtc, CompilesWithoutAGpu) {
  try {
    EXPECT_TRUE(cuda::compile_cubin(count_source, "sm_90").starts_with("\177ELF"));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unavailable) throw;
    GTEST_SKIP() << error.what();
  }
  EXPECT_TRUE(fails_with(ErrorKind::Backend, "mistake",
                         [] { cuda::compile_cubin("mistake x;", "sm_90"); }));
}

class Cuda : public testing::Test {
 protected:
  void SetUp() override {
    if (cuda::list_devices().empty()) GTEST_SKIP() << "no CUDA device";
    driver = cuda::open_driver(0);
    total = driver->allocate(sizeof(int), {});
    const int zero = 0;
    driver->copy(total.get(), &zero, sizeof zero, backend::Direction::ToDevice, {});
  }

  void count(const gpu::Launch& launch, Stream stream) {
    driver->compile(count_source, "count")
        ->launch(launch, std::array{total.get()}, std::array<std::byte, sizeof(int)>{}, stream);
  }

  int read_total(Stream stream) {
    int value = 0;
    driver->copy(&value, total.get(), sizeof value, backend::Direction::ToHost, stream);
    return value;
  }

  std::unique_ptr<gpu::Driver> driver;
  std::shared_ptr<void> total;
};

TEST_F(Cuda, LaunchesTheLargestClusterAndOverlaps) {
  const gpu::Capabilities& can = driver->capabilities();
  const int size = can.max_cluster_blocks;
  count({.blocks = 32, .threads = 1024}, {});
  count(
      {.blocks = 32, .threads = 1024, .cluster = size, .overlaps_previous = can.overlaps_launches},
      {});
  EXPECT_EQ(read_total({}), 32 * 1024 * (1 + size));
}

TEST_F(Cuda, CompilesAllocatesAndLaunchesDuringCapture) {
  const ScratchCache cold;
  CudaCapture capture;
  const auto unused = cuda::open_driver(0);  // It has yet to create its memory pool.
  capture.record([&] {
    EXPECT_TRUE(driver->is_capturing(capture.stream()));
    const auto workspace = unused->allocate(1024, capture.stream());
    count({.blocks = 5}, capture.stream());
    EXPECT_TRUE(
        fails_with(ErrorKind::InvalidArgument, "captured", [&] { read_total(capture.stream()); }));
  });
  EXPECT_EQ(read_total(capture.stream()), 0);
  capture.replay();
  capture.replay();
  EXPECT_EQ(read_total(capture.stream()), 10);
}

TEST_F(Cuda, LeavesTheCallersContextAsItWas) {
  std::jthread([&] {
    count({}, {});
    EXPECT_EQ(read_total({}), 1);
    cuda::Handle current = &current;
    cuda::api().current_context(&current);
    EXPECT_EQ(current, nullptr);
  }).join();
}

}  // namespace
}  // namespace treefold::test
