// When tuning happens and which stored winners are used, on a scripted device.
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <latch>
#include <map>
#include <thread>

#include "drivers/scratch_cache.hpp"
#include "runtime/devices.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/tuning.hpp"
#include "support/compare.hpp"
#include "support/tensors.hpp"
#include "treefold/treefold.hpp"
#include "tune/records.hpp"
#include "tune/scripted_backend.hpp"

namespace treefold::test {
namespace {

using enum TuneMode;

class Tuning : public testing::Test {
 protected:
  Tuning() {
    static int next_index = 100;
    device = {DeviceKind::OpenCl, next_index++};
    auto owned = std::make_unique<ScriptedBackend>(device);
    backend = owned.get();
    runtime::install_backend(device, std::move(owned));
    start_afresh();
  }

  /// Leaves only what a new process would find.
  static void start_afresh() {
    runtime::tuner().forget();
    runtime::forget_plans();
  }

  TensorView rows(std::int64_t length = 100) const {
    return TensorView::contiguous(nullptr, DType::Float32, {8, length}, device);
  }

  std::string choice(TuneMode mode, std::int64_t length = 100) const {
    const Explanation about =
        prepare(Reduction::Sum, rows(length), {.axes = 1, .tune = mode}).explain();
    return about.origin + " " + about.schedule;
  }

  void expect_a_right_sum(TuneMode mode) const {
    const Tensor x = random_tensor(rows().spec(), 1);
    EXPECT_TRUE(same_bits(sum(x, {.axes = 1, .tune = Off}),
                          sum(x, {.axes = 1, .device = device, .tune = mode})));
  }

  static pid_t in_child(const std::function<void()>& work) {
    const pid_t child = fork();
    if (child != 0) return child;
    work();
    _exit(0);
  }

  static int wait_for(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

  static constexpr const char* untuned = "default candidate 0";
  static constexpr const char* tuned = "tuned candidate 1";

  ScratchCache cache;
  Device device;
  ScriptedBackend* backend;
};

TEST_F(Tuning, OnlyOnTunesAndOnlyOffIgnoresTheStore) {
  EXPECT_EQ(choice(Cached), untuned);
  EXPECT_EQ(backend->timings, 0);
  EXPECT_EQ(choice(On), tuned);
  EXPECT_EQ(choice(Cached), tuned);
  backend->timings = 0;
  start_afresh();
  EXPECT_EQ(choice(On), tuned);
  EXPECT_EQ(choice(Off), untuned);
  EXPECT_EQ(backend->timings, 0);
}

TEST_F(Tuning, TheModeComesFromTheCallThenTheProcessThenTheEnvironment) {
  setenv("TREEFOLD_TUNE", "sometimes", 1);  // NOLINT(concurrency-mt-unsafe)
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "TREEFOLD_TUNE", [] { tune_mode(); }));
  setenv("TREEFOLD_TUNE", "on", 1);  // NOLINT(concurrency-mt-unsafe)
  const auto origin = [&] { return prepare(Reduction::Sum, rows(), {.axes = 1}).explain().origin; };
  EXPECT_EQ(origin(), "tuned");
  set_tune_mode(Off);
  EXPECT_EQ(origin(), "default");
  EXPECT_EQ(choice(Cached), tuned);
  set_tune_mode({});
  unsetenv("TREEFOLD_TUNE");  // NOLINT(concurrency-mt-unsafe)
  EXPECT_EQ(tune_mode(), Cached);
}

TEST_F(Tuning, ACandidateThatWritesNothingIsCaught) {
  const TuneReport report = ReduceOps(Reduction::Sum, rows(), {.axes = 1}).tune({.store = false});
  EXPECT_EQ(report.winner, 1);
  EXPECT_EQ(report.trials[2].outcome, TuneOutcome::WrongBits);
  EXPECT_TRUE(stored_tunings().empty());
}

TEST_F(Tuning, WaitsForTheEndOfACapture) {
  backend->capturing = true;
  EXPECT_EQ(choice(On), untuned);
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "captured",
                         [&] { ReduceOps(Reduction::Sum, rows()).tune(); }));
  EXPECT_EQ(backend->timings, 0);
  backend->capturing = false;
  EXPECT_EQ(choice(On), tuned);
}

TEST_F(Tuning, NoRoomForScratchLeavesTheDefault) {
  backend->out_of_memory = true;
  EXPECT_EQ(choice(On), untuned);
}

TEST_F(Tuning, ADamagedEntryIsASilentMiss) {
  choice(On);
  const std::filesystem::path file = cache.files("tuning").at(0);
  const std::string sound = read_file(file);
  testing::internal::CaptureStderr();
  for (std::size_t size = 0; size < sound.size(); ++size) {
    write_file(file, size % 50 == 49 ? std::string(size, '\0') : sound.substr(0, size));
    start_afresh();
    EXPECT_EQ(choice(Cached), untuned) << size;
  }
  expect_a_right_sum(On);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(stored_tunings().size(), 1);
}

TEST_F(Tuning, AnUnwritableStoreKeepsWinnersInMemory) {
  write_file(cache.path() / "tuning", "a file where the folder should be");
  expect_a_right_sum(On);
  backend->timings = 0;
  runtime::forget_plans();
  EXPECT_EQ(choice(On), tuned);
  EXPECT_EQ(backend->timings, 0);
}

TEST_F(Tuning, AWriterKilledInMidSaveLeavesNoEntry) {
  const int status = wait_for(in_child([&] {
    // The system kills a process that writes past this size.
    const rlimit no_core{0, 0};
    const rlimit short_files{100, 100};
    ReduceOps(Reduction::Sum, rows(), {.axes = 1}).tune({.store = false});
    setrlimit(RLIMIT_CORE, &no_core);
    setrlimit(RLIMIT_FSIZE, &short_files);
    std::signal(SIGXFSZ, SIG_DFL);  // NOLINT(cert-err33-c)
    choice(On);
  }));
  ASSERT_TRUE(WIFSIGNALED(status));
  EXPECT_EQ(choice(Cached), untuned);
  expect_a_right_sum(On);
  EXPECT_EQ(clear_tunings(), 1);
  EXPECT_TRUE(cache.files("tuning").empty());
}

TEST_F(Tuning, FourProcessesKeepEveryResult) {
  const std::array lengths{100, 200, 400, 800};
  std::vector<pid_t> children;
  for (const int length : lengths) children.push_back(in_child([&] { choice(On, length); }));
  for (const pid_t child : children) EXPECT_EQ(wait_for(child), 0);
  for (const int length : lengths) EXPECT_EQ(choice(Cached, length), tuned);
}

TEST_F(Tuning, FourThreadsOnAColdKeyTuneOnce) {
  choice(On, 200);
  const int timings_of_one = backend->timings.exchange(0);
  std::latch start(4);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      start.arrive_and_wait();
      EXPECT_EQ(choice(On), tuned);
    });
  }
  threads.clear();
  EXPECT_EQ(backend->timings, timings_of_one);
}

TEST_F(Tuning, AWinnerOfAnotherDeviceDriverOrKernelIsNotUsed) {
  choice(On);
  const DeviceInfo same = backend->about;
  for (std::string* field :
       {&backend->about.name, &backend->about.architecture, &backend->about.driver}) {
    *field += " mark 2";
    start_afresh();
    EXPECT_EQ(choice(Cached), untuned);
    backend->about = same;
  }
  start_afresh();
  EXPECT_EQ(choice(Cached), tuned);
  ++backend->kernel_checksum;
  start_afresh();
  EXPECT_EQ(choice(Cached), untuned);
}

TEST_F(Tuning, AnIllegalWinnerIsNotUsed) {
  choice(On);
  const TensorView out =
      TensorView::contiguous(nullptr, DType::Float32, {9}, device).slice(0, 1, 8);
  const ReduceOps unaligned(Reduction::Sum, rows(), out, 1);
  EXPECT_EQ(to_string(unaligned.key()), stored_tunings().at(0).key);
  EXPECT_FALSE(unaligned.should_run(unaligned.key(), 1));
  EXPECT_EQ(prepare(Reduction::Sum, rows(), {.axes = 1, .out = {out}}).explain().origin, "default");

  TuneRecord record = stored_tunings().at(0);
  record.winner = 3;
  import_tunings(tune::to_bundle({&record, 1}));
  EXPECT_EQ(choice(Cached), untuned);
}

TEST_F(Tuning, NearLengthsShareTwoTuningsForEachAlignment) {
  for (int length = 1000; length <= 1100; ++length) EXPECT_EQ(choice(On, length), tuned);
  EXPECT_EQ(stored_tunings().size(), 6);  // Rows of float32 start at multiples of 4, 8 or 16.
}

TEST_F(Tuning, ABundleCarriesWinnersAndABadOneChangesNothing) {
  choice(On);
  const std::string bundle = export_tunings();
  EXPECT_EQ(clear_tunings(), 1);
  const auto edited = [&](std::string_view from, std::string_view to) {
    return std::string(bundle).replace(bundle.find(from), from.size(), to);
  };
  const std::map<std::string, std::string> bad{
      {"bundle", bundle.substr(0, bundle.size() / 2)},
      {"format", edited("treefold-tuning", "other")},
      {"reads 1, not 2", edited("\"version\":1", "\"version\":2")},
      {"digest", edited("\"winner\":1", "\"winner\":2")},
      {"winner", edited("\"winner\":1", "\"winner\":-1")}};
  for (const auto& each : bad) {
    EXPECT_TRUE(
        fails_with(ErrorKind::InvalidFormat, each.first, [&] { import_tunings(each.second); }));
  }
  EXPECT_EQ(choice(Cached), untuned);
  EXPECT_EQ(import_tunings(bundle), 1);
  EXPECT_EQ(choice(Cached), tuned);
  EXPECT_EQ(export_tunings(), bundle);
}

}  // namespace
}  // namespace treefold::test
