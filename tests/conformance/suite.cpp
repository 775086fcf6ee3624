#include "suite.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <random>
#include <set>
#include <utility>

#include "backend/cpu/cpu.hpp"
#include "core/environment.hpp"
#include "cover.hpp"
#include "parallel_for.hpp"
#include "runtime/devices.hpp"
#include "support/coverage.hpp"
#include "support/devices.hpp"
#include "support/processor.hpp"
#include "trial.hpp"

namespace treefold::test {
namespace {

constexpr int failures_shown = 12;
constexpr int most_opencl_samples = 2;  // PoCL takes over a second to compile each.
constexpr std::int64_t smoke_elements = 1 << 20;

std::string setting(const char* name, const char* otherwise) {
  const std::string value = environment_variable(name);
  return value.empty() ? otherwise : value;
}

std::vector<backend::TuningConfig> strategy_configs(Device device) {
  std::vector<backend::TuningConfig> configs(1);
  for (const ReduceStrategy strategy : strategies_of(device)) configs.push_back({strategy});
  return configs;
}

std::vector<Target> targets_on(Device device, const Sweep& sweep) {
  const auto candidates = runtime::backend_for(device).configs();
  const std::vector<backend::TuningConfig> configs =
      sweep.all_configs ? std::vector(candidates.begin(), candidates.end())
                        : strategy_configs(device);
  std::vector<Target> targets;
  if (device != Device{} && sweep.gpu_schedule != nullptr) {
    if (ReduceStrategy::for_device(device, false).use_planes)
      targets.push_back({device, "", {}, false});
    return targets;
  }
  if (device != Device{}) {
    for (const auto& config : configs) {
      // Only matrix products have tiles.
      if (config.tile == 0) targets.push_back({device, "", config, sweep.all_configs});
    }
    return targets;
  }
  // Every instruction set runs with every strategy. Thread counts and ways to prefetch take turns
  // among those pairs.
  constexpr std::array thread_counts{3, 1, 2, 16, 5, 1, 8};
  bool one_stream_first = false;
  for (const std::string& instruction_set : cpu::instruction_sets()) {
    bool one_stream = std::exchange(one_stream_first, !one_stream_first);
    for (backend::TuningConfig config : configs) {
      if (config.threads == 0)
        config.threads = thread_counts[targets.size() % thread_counts.size()];
      targets.push_back({device, instruction_set, config, sweep.all_configs, one_stream});
      one_stream = !one_stream;
    }
  }
  return targets;
}

/// Gives the same order on every run, with any standard library.
template <class T>
void mix(std::vector<T>& items) {
  std::mt19937_64 random;
  for (std::size_t i = 1; i < items.size(); ++i) std::swap(items[i], items[random() % (i + 1)]);
}

/// The sweep's samples, and as many more cases as are cheap.
std::vector<Case> smoke_cases(std::vector<Case> cases, const Sweep& sweep) {
  mix(cases);
  std::vector<Case> chosen;
  std::int64_t elements = 0;
  for (const Case& test_case : cases) {
    const std::int64_t with_it = elements + element_count(test_case.shape);
    if (std::ssize(chosen) >= sweep.samples && with_it > smoke_elements) continue;
    chosen.push_back(test_case);
    elements = with_it;
  }
  return chosen;
}

std::vector<Trial> all_trials(const std::vector<Problem>& problems,
                              const std::vector<Target>& targets) {
  std::vector<Trial> trials;
  for (const Problem& problem : problems) {
    for (const Target& target : targets) {
      const Trial trial{&problem, &target};
      if (!target.exact_config || schedule_name(trial)) trials.push_back(trial);
    }
  }
  mix(trials);
  return trials;
}

/// Up to `count` trials, each of another problem.
std::vector<Trial> sample(const std::vector<Trial>& trials, std::size_t count) {
  std::set<const Problem*> seen;
  std::vector<Trial> chosen;
  for (const Trial& trial : trials) {
    if (chosen.size() < count && seen.insert(trial.problem).second) chosen.push_back(trial);
  }
  return chosen;
}

/// Keeps this process's shard.
void shard(std::vector<Trial>& trials) {
  const std::string text = setting("TREEFOLD_TEST_SHARD", "0/1");
  const std::size_t index = std::stoul(text);
  const std::size_t count = std::stoul(text.substr(text.find('/') + 1));
  if (index >= count) throw std::invalid_argument("TREEFOLD_TEST_SHARD must be like 0/4 to 3/4");
  std::erase_if(trials,
                [&, i = std::size_t{0}](const Trial&) mutable { return i++ % count != index; });
}

/// What the coverage asks of a kind of device.
std::vector<Trial> choose(std::vector<Trial> trials, const Sweep& sweep, DeviceKind kind) {
  const bool on_cpu = kind == DeviceKind::Cpu;
  if (coverage() == Coverage::Smoke) return sample(trials, sweep.samples * (on_cpu ? 40UL : 1UL));
  if (coverage() == Coverage::Full || on_cpu) return trials;
  if (!sweep.covers_ops) {
    return sample(trials, kind == DeviceKind::Cuda ? sweep.samples
                                                   : std::min(sweep.samples, most_opencl_samples));
  }
  return kind == DeviceKind::Cuda ? cover_pairs(trials) : cover_kernel_parts(std::move(trials));
}

std::vector<Trial> named(std::vector<Trial> trials, const std::string& words) {
  std::erase_if(trials,
                [&](const Trial& trial) { return to_string(trial).find(words) == words.npos; });
  return trials;
}

/// A filter on trials, or a shard, may rightly leave one test with no trial. A whole run without
/// any is a mistake.
class TrialCount final : public testing::Environment {
 public:
  void add(std::size_t trials) { total_ = total_.value_or(0) + trials; }

  void TearDown() override {
    EXPECT_NE(total_, 0U) << "TREEFOLD_TEST_TRIAL or TREEFOLD_TEST_SHARD left no trial to run";
  }

 private:
  std::optional<std::size_t> total_;
};

auto& trial_count = static_cast<TrialCount&>(*testing::AddGlobalTestEnvironment(new TrialCount));

void expect_schedules(const std::vector<Trial>& trials, const char* pattern) {
  for (const Trial& trial : trials) {
    EXPECT_THAT(schedule_of(trial).value_or(backend::Schedule{}).description,
                testing::ContainsRegex(pattern))
        << to_string(trial);
  }
}

/// Returns the number of failures.
int run_all(const std::vector<Trial>& trials, bool on_cpu) {
  const bool announces = setting("TREEFOLD_TEST_VERBOSE", "0") != "0";
  std::atomic<int> failures = 0;
  const auto attempt = [&](const Trial& trial) {
    if (announces) fmt::print(stderr, "{}\n", to_string(trial));
    const std::optional<std::string> failure = run(trial);
    if (failure && ++failures <= failures_shown)
      ADD_FAILURE() << to_string(trial) << "\n  " << *failure;
  };
  if (!on_cpu) {
    if (announces) {
      std::ranges::for_each(trials, attempt);
    } else {
      parallel_for(trials.size(), [&](std::size_t i) { attempt(trials[i]); });
    }
    return failures;
  }
  // One at a time, so that each has the thread pool to itself.
  for (const std::string& instruction_set : cpu::instruction_sets()) {
    for (const bool one_stream : {false, true}) {
      const AsProcessor processor(instruction_set, one_stream);
      for (const Trial& trial : trials) {
        const Target& target = *trial.target;
        if (target.instruction_set == instruction_set && target.prefers_one_stream == one_stream)
          attempt(trial);
      }
    }
  }
  return failures;
}

}  // namespace

void check(const std::vector<Problem>& problems, const Sweep& sweep) {
  ASSERT_FALSE(problems.empty());
  // An OpenCL device and its twin with emulated planes share one sample.
  for (const DeviceKind kind : {DeviceKind::Cpu, DeviceKind::Cuda, DeviceKind::OpenCl}) {
    std::vector<Target> targets;
    for (const Device device : test_devices_with_emulated_planes()) {
      if (device.kind == kind)
        std::ranges::copy(targets_on(device, sweep), std::back_inserter(targets));
    }
    if (std::ranges::count(test_devices(), kind, &Device::kind) == 0) continue;
    const bool on_cpu = kind == DeviceKind::Cpu;
    const std::vector<Trial> all = all_trials(problems, targets);
    if (!on_cpu && sweep.gpu_schedule != nullptr) expect_schedules(all, sweep.gpu_schedule);
    const std::string words = setting("TREEFOLD_TEST_TRIAL", "");
    std::vector<Trial> trials = words.empty() ? choose(all, sweep, kind) : all;
    ASSERT_FALSE(trials.empty()) << "there is no trial for " << to_string(Device{kind, 0});
    if (!words.empty()) trials = named(std::move(trials), words);
    shard(trials);
    trial_count.add(trials.size());
    const int failures = run_all(trials, on_cpu);
    fmt::print("{} on {}: {} trials, {} failed\n",
               testing::UnitTest::GetInstance()->current_test_info()->name(),
               name_of(targets.front().device), trials.size(), failures);
    std::fflush(stdout);
  }
}

void check(const std::vector<Case>& cases, const Sweep& sweep) {
  const bool is_smoke = coverage() == Coverage::Smoke && setting("TREEFOLD_TEST_TRIAL", "").empty();
  check(make_problems(is_smoke ? smoke_cases(cases, sweep) : cases), sweep);
}

}  // namespace treefold::test
