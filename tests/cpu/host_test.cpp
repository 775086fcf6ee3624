#include "backend/cpu/platform/host.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "backend/cpu/cpu.hpp"
#include "backend/cpu/platform/memory.hpp"
#include "support/compare.hpp"

namespace treefold::cpu {
namespace {

namespace fs = std::filesystem;

class FakeRoot : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  void write(const fs::path& path, std::string_view text) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }

  std::optional<int> cores() const { return quota_cores(root_); }
  std::string name() const { return processor_name(root_); }

 private:
  fs::path root_ = fs::temp_directory_path() / ("treefold-root-" + std::to_string(getpid()));
};

using ProcessorName = FakeRoot;
using Quota = FakeRoot;

TEST_F(ProcessorName, TellsChipsApart) {
  EXPECT_EQ(name(), "CPU");
  write("proc/cpuinfo",
        "processor\t: 0\nmodel\t\t: 2\nmodel name\t: AMD EPYC\npower management:\n");
  EXPECT_EQ(name(), "AMD EPYC");
  write("proc/cpuinfo",
        "processor\t: 0\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd0c\n\n"
        "processor\t: 1\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd05\n");
  EXPECT_EQ(name(), "Arm implementer 0x41 part 0xd0c");
}

TEST_F(Quota, IsTheTightestOfAGroupAndItsParents) {
  EXPECT_EQ(cores(), std::nullopt);
  write("proc/self/cgroup", "0::/pod/job\n");
  write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(cores(), std::nullopt);
  write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(cores(), 3);
}

TEST_F(Quota, ReadsVersionOne) {
  write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cores(), std::nullopt);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(cores(), 1);
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment.
TEST(ThreadLimit, ComesFromTheCallThenTheEnvironmentThenTheCores) {
  setenv("TREEFOLD_NUM_THREADS", "5", 1);
  EXPECT_EQ(thread_limit(), 5);
  set_thread_limit(3);
  EXPECT_EQ(thread_limit(), 3);
  set_thread_limit(0);
  for (const char* bad : {"many", "-1", "4x"}) {
    setenv("TREEFOLD_NUM_THREADS", bad, 1);
    EXPECT_TRUE(test::fails_with(ErrorKind::InvalidArgument, bad, [] { thread_limit(); }));
  }
  unsetenv("TREEFOLD_NUM_THREADS");
  EXPECT_EQ(thread_limit(), usable_cores());
}
// NOLINTEND(concurrency-mt-unsafe)

TEST(InstructionSets, AnUnknownOneIsRefused) {
  EXPECT_TRUE(test::fails_with(ErrorKind::Unavailable, "mmx", [] { use_instruction_set("mmx"); }));
}

#ifdef __aarch64__
// The portable kernels give the same bits, so no other test would miss these.
TEST(InstructionSets, ArmRunsTheNeonKernels) {
  EXPECT_EQ(instruction_sets(), (std::vector<std::string>{"neon", "portable"}));
  EXPECT_EQ(backend().info().architecture, "neon");
}
#endif

TEST(HostMemory, ReusesALargeBlockOnlyOnceItIsFree) {
  constexpr std::size_t bytes = 23 << 20;
  std::shared_ptr<void> first = host_memory().allocate(bytes, {});
  const void* address = first.get();
  const std::shared_ptr<void> second = host_memory().allocate(bytes, {});
  EXPECT_NE(second.get(), address);
  first.reset();
  const std::shared_ptr<void> larger = host_memory().allocate(2 * bytes, {});
  EXPECT_NE(larger.get(), address);
  EXPECT_EQ(host_memory().allocate(bytes, {}).get(), address);
}

TEST(HostMemory, NamesASizeThatItCannotGive) {
  EXPECT_TRUE(test::fails_with(ErrorKind::OutOfMemory, std::to_string(SIZE_MAX),
                               [] { host_memory().allocate(SIZE_MAX, {}); }));
}

}  // namespace
}  // namespace treefold::cpu
