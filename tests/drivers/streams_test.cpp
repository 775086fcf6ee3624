// The rules of CUDA's streams, checked by the fake driver. tests/python/test_cuda_streams.py checks
// the results on a real GPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <optional>

#include "backend/cuda/installations.hpp"
#include "drivers/fake_cuda.hpp"
#include "drivers/scratch_cache.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

namespace fs = std::filesystem;

constexpr Device gpu0{DeviceKind::Cuda, 0};
constexpr Device gpu1{DeviceKind::Cuda, 1};
const TensorSpec matrix{DType::Float32, {4, 1024}};

void search_for_libraries_in(const std::string& folders) {
  setenv("LD_LIBRARY_PATH", folders.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
}

class Streams : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_symlink(FAKE_CUDA, scratch_.path() / "libnvrtc.so.13");
    search_for_libraries_in(scratch_.path());
  }

  void TearDown() override {
    const fake_cuda::Log log = fake_cuda::take_log();
    EXPECT_EQ(log.violations, std::vector<std::string>{});
    EXPECT_EQ(log.live_allocations, 0);
  }

  /// The launches so far, which must have broken no rule.
  static std::vector<fake_cuda::Launch> launches() {
    const fake_cuda::Log log = fake_cuda::take_log();
    EXPECT_EQ(log.violations, std::vector<std::string>{});
    EXPECT_FALSE(log.launches.empty());
    return log.launches;
  }

  static Partial state_on(Device device, Stream stream, std::int64_t offset = 0) {
    const Tensor x = Tensor::empty(matrix, device, stream);
    return partial(Reduction::Sum, x, offset, {.axes = 1, .stream = stream});
  }

  const Stream first = fake_cuda::create_stream(0);
  const Stream second = fake_cuda::create_stream(0);

 private:
  ScratchCache scratch_;
};

TEST_F(Streams, TheFakeNoticesARace) {
  const Tensor x = Tensor::empty(matrix, gpu0, first);
  sum(x, {.stream = first});
  sum(x, {.stream = second});
  EXPECT_FALSE(fake_cuda::take_log().violations.empty());
}

TEST_F(Streams, AStateIsFinalizedOnAnyStreamAfterItsOwnIsGone) {
  const Partial state = state_on(gpu0, first);
  fake_cuda::destroy(first);
  state.finalize({}, second);
}

TEST_F(Streams, AStateIsSavedOnAnyStream) {
  const Partial state = state_on(gpu0, first);
  fake_cuda::destroy(first);
  const Partial loaded = Partial::from_bytes(state.to_bytes(second), gpu0, second);
  fake_cuda::destroy(second);
  loaded.finalize({}, Stream{});
}

TEST_F(Streams, StatesOfOtherStreamsAndDevicesAreMerged) {
  const Stream elsewhere = fake_cuda::create_stream(1);
  const std::vector states{state_on(gpu0, first), state_on(gpu1, elsewhere, 1024)};
  fake_cuda::destroy(first);
  fake_cuda::destroy(elsewhere);
  const Partial whole = merge(states, second);
  fake_cuda::destroy(second);
  whole.finalize(2048, Stream{});
}

TEST_F(Streams, AStateUsesItsOwnStreamUnlessGivenAnother) {
  merge({state_on(gpu0, first), state_on(gpu0, first, 1024)}).finalize();
  for (const fake_cuda::Launch& launch : launches()) EXPECT_EQ(launch.stream, first);
}

TEST_F(Streams, MemoryMayBeDroppedDuringACapture) {
  for (const Stream captured : {first, second}) {
    std::optional state = state_on(gpu0, first);
    std::optional tensor = Tensor::empty(matrix, gpu0, first);
    fake_cuda::set_capturing(captured, true);
    state.reset();
    tensor.reset();
    fake_cuda::set_capturing(captured, false);
  }
}

TEST_F(Streams, ACaptureMayMakeAndFinalizeStates) {
  const Partial earlier = state_on(gpu0, first);
  fake_cuda::set_capturing(second, true);
  earlier.finalize({}, second);
  merge({state_on(gpu0, second, 1024), earlier}).finalize();
  fake_cuda::set_capturing(second, false);
}

TEST_F(Streams, AStreamIsUsedOnlyOnItsOwnDevice) {
  const Program program = Program::parse("input x: f32[4, 1024]\ny = sum(x)\noutput y");
  for (const Stream stream : {fake_cuda::create_stream(1), first}) {
    const Tensor x = Tensor::empty(matrix, gpu1, stream);
    EXPECT_EQ(sum(x, {.device = gpu0, .stream = stream}).device(), gpu1);
    program.run({{"x", x}}, {.device = gpu0, .stream = stream});
    partial(Reduction::Sum, x, 0, {.device = gpu0, .stream = stream}).finalize();
    copy_to(x, gpu0, stream);
    for (const fake_cuda::Launch& launch : launches()) {
      EXPECT_EQ(launch.device, 0);
      EXPECT_EQ(launch.stream, stream == first ? first : Stream{});
    }
  }
}

TEST_F(Streams, OnlyAWholeDeviceIsGivenClusters) {
  const auto largest_cluster = [](Stream stream) {
    softmax(Tensor::empty({DType::Float32, {1, 1 << 18}}, gpu0, stream), {.stream = stream});
    return std::ranges::max(launches(), {}, &fake_cuda::Launch::cluster).cluster;
  };
  EXPECT_EQ(largest_cluster(first), 16);
  EXPECT_EQ(largest_cluster(fake_cuda::create_green_stream()), 1);
  EXPECT_EQ(largest_cluster({}), 16);
}

TEST_F(Streams, ACurrentGreenContextKeepsItsDefaultStream) {
  fake_cuda::use_green_context(true);
  softmax(Tensor::empty({DType::Float32, {1, 1 << 18}}, gpu0));
  fake_cuda::use_green_context(false);
  for (const fake_cuda::Launch& launch : launches()) EXPECT_TRUE(launch.is_in_green_context);
}

TEST(FindNvrtc, ChoosesOneThatCompilesForTheGpu) {
  const ScratchCache scratch;
  std::string folders;
  for (const std::string version : {"12.4", "12.8", "13.0"}) {
    const fs::path folder = scratch.path() / version;
    fs::create_directory(folder);
    write_file(folder / ("libnvrtc.so." + version.substr(0, 2)), "");
    write_file(folder / ("libnvrtc-builtins.so." + version), "");
    folders += folder.string() + ":";
  }
  search_for_libraries_in(folders);
  EXPECT_EQ(cuda::find_nvrtc("sm_90", 13).version, "13.0");
  EXPECT_EQ(cuda::find_nvrtc("sm_90", 12).version, "12.4");
  EXPECT_EQ(cuda::find_nvrtc("sm_70", 13).version, "12.4");
  EXPECT_EQ(cuda::find_nvrtc("sm_100", 12).version, "12.8");
}

}  // namespace
}  // namespace treefold::test
