// Runs under mpirun, with any number of ranks.
#include "treefold/mpi.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <string>

#include "collective/scenarios.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "support/tensors.hpp"
#include "treefold/treefold_mpi.h"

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

INSTANTIATE_TEST_SUITE_P(Memory, Mpi, testing::Bool(),
                         [](const auto& test) { return test.param ? "Shared" : "Messages"; });

TEST(MpiWorld, SumsManyFieldsFromC) {
  const bool is_last = world(MPI_Comm_rank) == world(MPI_Comm_size) - 1;
  const std::array terms{1e300, 1.0, -1e300};
  const std::int64_t length = is_last ? 3 : 0;
  const treefold_array one{&terms[1], TREEFOLD_FLOAT64};
  std::array<treefold_field, 2> fields{{{{terms.data(), TREEFOLD_FLOAT64, 1, &length}}, {one}}};
  std::array<double, 2> sums{};

  fields[1].x.rank = is_last ? -1 : 0;
  EXPECT_EQ(treefold_global_sum(MPI_COMM_WORLD, 2, fields.data(), sums.data()),
            is_last ? TREEFOLD_INVALID_ARGUMENT : TREEFOLD_MISMATCH);
  EXPECT_EQ(std::string(treefold_last_error()).starts_with("fields[1]"), is_last);

  fields[1].x = one;
  EXPECT_EQ(treefold_global_sum(MPI_COMM_WORLD, 2, fields.data(), sums.data()), TREEFOLD_OK);
  EXPECT_EQ(sums[0], 1);
  EXPECT_EQ(sums[1], world(MPI_Comm_size));
}

// Rank 0 calls only after the others have given up. A failed group is never freed.
TEST(MpiLate, RankGetsAnErrorToo) {
  for (const bool shared_memory : {true, false}) {
    // A short timeout would also apply to making the group, and could pass on a busy machine.
    bool is_impatient = false;
    const auto give_up = [&] {
      if (is_impatient) throw Error(ErrorKind::Timeout, "enough");
    };
    Group group =
        group_from_mpi(MPI_COMM_WORLD, {.shared_memory = shared_memory, .on_wait = give_up});
    MPI_Barrier(MPI_COMM_WORLD);
    is_impatient = true;
    if (group.rank() == 0) MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_TRUE(fails_with(ErrorKind::Timeout, "", [&] { sum_of_ones(group); }));
    if (group.rank() != 0) MPI_Barrier(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST(MpiLate, RankMissesTheDeadline) {
  MPI_Barrier(MPI_COMM_WORLD);
  Group group = group_from_mpi(MPI_COMM_WORLD, {.timeout = 3s, .shared_memory = false});
  if (group.rank() != 0) {
    EXPECT_TRUE(fails_with(ErrorKind::Timeout, "did not arrive", [&] { sum_of_ones(group); }));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  group.abort();
}

// It needs an MPI that has no shared windows.
TEST(MpiWithoutWindows, DISABLED_SendsMessages) {
  Group group = group_from_mpi(MPI_COMM_WORLD);
  EXPECT_EQ(group.transport(), "messages");
  EXPECT_EQ(sum_of_ones(group), world(MPI_Comm_size));
}

TEST(MpiWorld, IsLoadedAtRunTime) {
  Group group = Group::mpi_world();
  EXPECT_EQ(sum_of_ones(group), world(MPI_Comm_size));
}

TEST(MpiWorld, RefusesRanksThatDisagreeOnOptions) {
  if (world(MPI_Comm_size) == 1) GTEST_SKIP() << "it takes two ranks";
  EXPECT_TRUE(fails_with(ErrorKind::Mismatch, "on shared_memory",
                         [] { Group::mpi_world({.shared_memory = world(MPI_Comm_rank) == 0}); }));
}

// The job must end before the deadline, and the survivors must get no sum.
TEST(MpiKilled, DISABLED_LastRank) {
  Group group = Group::mpi_world({.timeout = 1h});
  EXPECT_EQ(sum_of_ones(group), group.size());
  if (group.rank() == group.size() - 1) std::raise(SIGKILL);
  EXPECT_THROW(sum_of_ones(group), Error);
}

// No test can follow this one in its process.
TEST(MpiFinalized, DISABLED_GroupsRefuseCalls) {
  Group shared = group_from_mpi(MPI_COMM_WORLD);
  Group messages = group_from_mpi(MPI_COMM_WORLD, {.shared_memory = false});
  MPI_Finalize();
  for (Group* group : {&shared, &messages}) {
    EXPECT_TRUE(fails_with(ErrorKind::Unavailable, "MPI_Finalize", [&] { sum_of_ones(*group); }));
  }
  EXPECT_TRUE(fails_with(ErrorKind::Unavailable, "MPI_Finalize", [] { Group::mpi_world(); }));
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

TEST_F(Nccl, AbortsAnUncheckedGroupThatCannotRefuse) {
  Group group = open({.check = false});
  group.refuse();
  EXPECT_TRUE(fails_with(ErrorKind::Backend, "aborted", [&] { sum_of_ones(group); }));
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
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  if (is_finalized == 0) MPI_Finalize();
  constexpr int skipped = 77;  // For ctest's SKIP_RETURN_CODE.
  const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  return status == 0 && tests.successful_test_count() == 0 ? skipped : status;
}
