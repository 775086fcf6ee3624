// What every driver must do, on each one that this machine has.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <thread>

#include "backend/cuda/cuda.hpp"
#include "backend/opencl/devices.hpp"
#include "backend/opencl/opencl.hpp"
#include "core/memory.hpp"
#include "drivers/scratch_cache.hpp"
#include "support/compare.hpp"

namespace treefold::test {
namespace {

using backend::Direction;

// out[i] = in ? in[i] * a + b : b
constexpr const char* affine_source = R"(
typedef struct { float a, b; } Parameters;
#ifdef __OPENCL_VERSION__
kernel void affine(global float* in, long in_offset, global float* out, long out_offset,
                   Parameters p) {
  const int i = get_global_id(0);
  out[out_offset / 4 + i] = in ? in[in_offset / 4 + i] * p.a + p.b : p.b;
}
#else
extern "C" __global__ void affine(const float* in, float* out, Parameters p) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in ? in[i] * p.a + p.b : p.b;
}
#endif
)";

class Driver : public testing::TestWithParam<DeviceKind> {
 protected:
  void SetUp() override {
    const auto found = is_cuda() ? cuda::list_devices() : opencl::list_devices();
    if (found.empty()) GTEST_SKIP() << "no such device";
    driver = open(0);
  }

  static bool is_cuda() { return GetParam() == DeviceKind::Cuda; }
  static std::unique_ptr<gpu::Driver> open(int index) {
    return is_cuda() ? cuda::open_driver(index) : opencl::open_driver(index);
  }

  /// Runs on four floats, through pointers into the middle of one allocation.
  std::vector<float> affine(std::vector<float> values, float a, float b, bool null_input = false) {
    const auto memory = driver->allocate(64, {});
    void* in = advance(memory.get(), 12);
    void* out = advance(memory.get(), 32);
    driver->copy(in, values.data(), 16, Direction::ToDevice, {});
    const std::array parameters{a, b};
    driver->compile(affine_source, "affine")
        ->launch({.blocks = 2, .threads = 2}, std::array{null_input ? nullptr : in, out},
                 std::as_bytes(std::span(parameters)), {});
    driver->copy(in, out, 16, Direction::OnDevice, {});
    driver->copy(values.data(), in, 16, Direction::ToHost, {});
    return values;
  }

  std::unique_ptr<gpu::Driver> driver;
};

TEST_P(Driver, DescribesItsDevice) {
  const DeviceInfo& info = driver->info();
  EXPECT_EQ(info.device, (Device{GetParam(), 0}));
  EXPECT_FALSE(info.name.empty() || info.architecture.empty() || info.driver.empty());
  EXPECT_GT(info.compute_units, 0);
  EXPECT_GT(info.memory_bytes, 0);
  EXPECT_GE(driver->capabilities().max_block_threads, 64);
  EXPECT_FALSE(driver->is_capturing({}));
}

TEST_P(Driver, LaunchesOnOffsetAndNullPointers) {
  EXPECT_EQ(affine({1, 2, 3, 4}, 10, 1), (std::vector<float>{11, 21, 31, 41}));
  EXPECT_EQ(affine({1, 2, 3, 4}, 10, 1, true), (std::vector<float>{1, 1, 1, 1}));
}

TEST_P(Driver, NeitherContractsNorFlushes) {
  constexpr float x = 1 + 0x1p-13F;  // Its square loses 2^-26 when rounded.
  EXPECT_EQ(affine({x, x, x, x}, x, -(1 + 0x1p-12F))[0], 0);
  EXPECT_EQ(std::bit_cast<int>(affine({std::bit_cast<float>(3), 0, 0, 0}, 2, 0)[0]), 6);
}

TEST_P(Driver, ServesManyThreadsWithOneKernel) {
  std::vector<std::jthread> threads;
  for (const float b : {1.F, 2.F, 3.F, 4.F}) {
    threads.emplace_back([&, b] {
      for (int i = 0; i < 20; ++i) EXPECT_EQ(affine({0, 0, 0, 1}, 1, b)[3], 1 + b);
    });
  }
  threads.clear();
  EXPECT_EQ(driver->compile(affine_source, "affine"), driver->compile(affine_source, "affine"));
}

TEST_P(Driver, KeepsKernelsOnDiskAndReplacesDamagedOnes) {
  const ScratchCache cache;
  setenv("POCL_KERNEL_CACHE", "0", 1);  // NOLINT(concurrency-mt-unsafe): else PoCL keeps them.
  const auto run_afresh = [&] {
    driver = open(0);
    EXPECT_EQ(affine({1, 2, 3, 4}, 2, 0)[3], 8);
  };
  run_afresh();
  ASSERT_EQ(cache.files("kernels").size(), 1);
  const std::filesystem::path file = cache.files("kernels")[0];

  // A write would put a new file under the name, and so part it from its link.
  std::filesystem::create_hard_link(file, cache.path() / "link");
  run_afresh();
  EXPECT_EQ(std::filesystem::hard_link_count(file), 2);

  std::filesystem::resize_file(file, 200);
  run_afresh();
  EXPECT_GT(std::filesystem::file_size(file), 200);
  unsetenv("POCL_KERNEL_CACHE");  // NOLINT(concurrency-mt-unsafe)
}

TEST_P(Driver, TimesWork) {
  const double seconds = driver->time([&] { affine({1, 2, 3, 4}, 1, 1); }, {});
  EXPECT_TRUE(seconds > 0 && std::isfinite(seconds)) << seconds;
}

TEST_P(Driver, NamesTheCauseOfAFailure) {
  EXPECT_TRUE(fails_with(ErrorKind::Unavailable, ":99", [] { open(99); }));
  EXPECT_TRUE(
      fails_with(ErrorKind::Backend, "mistake", [&] { driver->compile("mistake x;", "x"); }));
  EXPECT_TRUE(fails_with(ErrorKind::OutOfMemory, "1125899906842624 bytes",
                         [&] { driver->allocate(1ULL << 50, {}); }));
  EXPECT_EQ(affine({1, 2, 3, 4}, 1, 1)[0], 2);
}

INSTANTIATE_TEST_SUITE_P(, Driver, testing::Values(DeviceKind::Cuda, DeviceKind::OpenCl),
                         [](const auto& test) { return test.index == 0 ? "cuda" : "opencl"; });

TEST(OpenCl, RefusesInexactArithmeticByName) {
  constexpr cl_device_fp_config basic = CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
  EXPECT_EQ(opencl::arithmetic_refusal(basic),
            "its float32 lacks subnormals, fused multiply-add, correctly rounded divide and square "
            "root");
  EXPECT_EQ(opencl::arithmetic_refusal(basic | CL_FP_DENORM | CL_FP_FMA |
                                       CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT),
            "");
}

TEST(OpenCl, EmulatesPlanesAndRefusesForeignAddresses) {
  if (opencl::list_devices().empty()) GTEST_SKIP() << "no OpenCL device";
  const auto driver = opencl::open_driver(0, opencl::Planes::Emulated);
  EXPECT_TRUE(driver->capabilities().emulates_planes);
  EXPECT_EQ(driver->info().min_plane_width, 32);
  EXPECT_EQ(driver->info().max_plane_width, 32);

  int host = 0;
  void* freed = driver->allocate(4, {}).get();
  for (void* address : {static_cast<void*>(&host), freed}) {
    EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "not memory of this OpenCL device",
                           [&] { driver->copy(&host, address, 4, Direction::ToHost, {}); }));
  }
}

}  // namespace
}  // namespace treefold::test
