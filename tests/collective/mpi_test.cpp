// Runs under mpirun, with any number of ranks.
#include "treefold/mpi.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <string>

#include "collective/scenarios.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "support/tensors.hpp"

namespace treefold::test {
namespace {

using namespace std::chrono_literals;

int world(int (*ask)(MPI_Comm, int*)) {
  int answer = 0;
  ask(MPI_COMM_WORLD, &answer);
  return answer;
}

Number sum_of_ones(Group& group) {
  const Tensor x = place(vector_of(DType::Float32, {1}), group.device());
  group.all_reduce(x, x);
  return read_numbers(copy_to(x, {}))[0];
}

std::int64_t peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

/// The parameter is whether ranks may share memory.
class Mpi : public testing::TestWithParam<bool> {
 protected:
  static Group open(MPI_Comm communicator = MPI_COMM_WORLD) {
    return group_from_mpi(communicator, {.shared_memory = GetParam()});
  }
};

TEST_P(Mpi, RunsEveryScenario) {
  Group group = open();
  EXPECT_EQ(group.transport(), GetParam() ? "shared memory" : "messages");
  check_all_reduce(group);
  check_reduce_sharded(group);
  check_errors(group);
}

TEST_P(Mpi, UsesTheCallersCommunicator) {
  const int rank = world(MPI_Comm_rank);
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  Group group = open(half);
  MPI_Comm_free(&half);
  EXPECT_EQ(group.rank(), rank / 2);
  EXPECT_EQ(sum_of_ones(group), (world(MPI_Comm_size) + 1 - rank % 2) / 2);
}

TEST_P(Mpi, NeedsBoundedScratch) {
  if (world(MPI_Comm_size) != 2) GTEST_SKIP() << "two ranks are enough";
  Group group = open();
  std::vector<float> values(24 << 20, 1);
  const std::int64_t before = peak_resident_bytes();
  const auto reversed =
      TensorView::contiguous(values.data(), DType::Float32, {24, 1 << 20}).slice(0, 23, 24, -1);
  group.all_reduce(reversed, reversed);
  EXPECT_LT(peak_resident_bytes() - before, 32 << 20);
  EXPECT_EQ(values.front() + values.back(), 4);
}

TEST_P(Mpi, GivesUpOnARankThatNeverCalls) {
  if (world(MPI_Comm_size) == 1) GTEST_SKIP() << "it takes two ranks";
  // The deadline also covers making the group, which must not miss it on a busy machine.
  MPI_Barrier(MPI_COMM_WORLD);
  Group group = group_from_mpi(MPI_COMM_WORLD, {.timeout = 3s, .shared_memory = GetParam()});
  if (group.rank() == 0) {
    MPI_Barrier(MPI_COMM_WORLD);
    group.abort();
  } else {
    EXPECT_TRUE(fails_with(ErrorKind::Timeout, "did not arrive", [&] { sum_of_ones(group); }));
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

INSTANTIATE_TEST_SUITE_P(Memory, Mpi, testing::Bool(),
                         [](const auto& test) { return test.param ? "Shared" : "Messages"; });

TEST(MpiWorld, IsLoadedAtRunTime) {
  Group group = Group::mpi_world();
  EXPECT_EQ(sum_of_ones(group), world(MPI_Comm_size));
}

TEST(MpiWorld, RefusesRanksThatDisagreeOnOptions) {
  if (world(MPI_Comm_size) == 1) GTEST_SKIP() << "it takes two ranks";
  EXPECT_TRUE(fails_with(ErrorKind::Mismatch, "on shared_memory",
                         [] { Group::mpi_world({.shared_memory = world(MPI_Comm_rank) == 0}); }));
}

// It passes if the job ends, whether by the launcher's abort or by the deadline.
TEST(MpiKilled, DISABLED_LastRank) {
  Group group = Group::mpi_world({.timeout = 20s});
  sum_of_ones(group);
  if (group.rank() == group.size() - 1) std::raise(SIGKILL);
  EXPECT_THROW(sum_of_ones(group), Error);
}

class Nccl : public testing::Test {
 protected:
  void SetUp() override {
    const auto cuda = std::ranges::find(test_devices(), DeviceKind::Cuda, &Device::kind);
    if (cuda == test_devices().end()) GTEST_SKIP() << "there is no CUDA device";
    device = *cuda;
    // NCCL lets ranks share a GPU only if it takes them to be on different hosts.
    setenv("NCCL_HOSTID", ("rank" + std::to_string(world(MPI_Comm_rank))).c_str(), 1);
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  }

  Group open(const GroupOptions& options = {}) const {
    NcclId id = world(MPI_Comm_rank) == 0 ? Group::nccl_id() : NcclId{};
    MPI_Bcast(id.data(), sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    return Group::from_nccl(id, world(MPI_Comm_rank), world(MPI_Comm_size), device, options);
  }

  Device device;
};

TEST_F(Nccl, RunsUnchecked) {
  Group group = open({.check = false});
  EXPECT_EQ(sum_of_ones(group), group.size());
}

TEST_F(Nccl, NamesErrors) {
  Group group = open();
  check_errors(group);
}

TEST_F(Nccl, AllReduces) {
  Group group = open();
  check_all_reduce(group);
}

TEST_F(Nccl, ReducesShards) {
  Group group = open();
  check_reduce_sharded(group);
}

TEST_F(Nccl, GivesUpOnARankThatNeverCalls) {
  Group group = open({.timeout = 8s});
  if (group.rank() != 0) {
    EXPECT_THROW(sum_of_ones(group), Error);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  group.abort();
}

}  // namespace
}  // namespace treefold::test

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
