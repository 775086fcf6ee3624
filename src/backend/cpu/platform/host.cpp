#include "backend/cpu/platform/host.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <map>
#include <thread>

#include "core/integers.hpp"

namespace treefold::cpu {
namespace {

namespace fs = std::filesystem;

std::atomic<std::optional<bool>> chosen_preference;

bool is_amd() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

std::optional<cpu_set_t> process_affinity() {
  cpu_set_t mask;
  if (sched_getaffinity(getpid(), sizeof mask, &mask) != 0) return std::nullopt;
  return mask;
}

// Version 2 writes "max" for no limit, and version 1 writes -1.
std::optional<int> quota_in(const fs::path& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<std::int64_t>(ceil_div(quota, period), CPU_SETSIZE));
}

}  // namespace

std::optional<int> quota_cores(const fs::path& root) {
  std::optional<int> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    if (!controllers.empty() && !(controllers + ',').starts_with("cpu,")) continue;
    for (fs::path path = fs::path(group).relative_path();; path = path.parent_path()) {
      const auto cores = quota_in(root / "sys/fs/cgroup" / controllers / path);
      if (cores && (!tightest || *cores < *tightest)) tightest = cores;
      if (path.empty()) break;
    }
  }
  return tightest;
}

int usable_cores() {
  static const std::optional<int> quota = quota_cores("/");
  const auto mask = process_affinity();
  const int cores =
      mask ? CPU_COUNT(&*mask) : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(cores, quota.value_or(cores)));
}

void adopt_process_affinity() {
  thread_local cpu_set_t current{};
  const auto wanted = process_affinity();
  if (!wanted || CPU_EQUAL(&*wanted, &current)) return;
  if (sched_setaffinity(0, sizeof current, &*wanted) == 0) current = *wanted;
}

bool prefers_one_stream() { return chosen_preference.load().value_or(is_amd()); }

void prefer_one_stream(std::optional<bool> preference) { chosen_preference = preference; }

std::string processor_name(const fs::path& root) {
  std::map<std::string, std::string> first_core;
  std::ifstream file(root / "proc/cpuinfo");
  for (std::string line; std::getline(file, line) && !line.empty();) {
    const auto colon = line.find(": ");
    if (colon == std::string::npos) continue;
    first_core[line.substr(0, std::min(line.find('\t'), colon))] = line.substr(colon + 2);
  }
  if (first_core.contains("CPU part")) {
    return "Arm implementer " + first_core["CPU implementer"] + " part " + first_core["CPU part"];
  }
  return first_core.contains("model name") ? first_core["model name"] : "CPU";
}

std::int64_t memory_bytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

std::int64_t last_level_cache_bytes() {
  std::int64_t largest_kib = 0;
  for (int index = 0;; ++index) {
    std::ifstream file("/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index) +
                       "/size");
    std::int64_t kib = 0;
    if (!(file >> kib)) break;
    largest_kib = std::max(largest_kib, kib);
  }
#ifdef _SC_LEVEL3_CACHE_SIZE
  if (largest_kib == 0) return std::max(0L, sysconf(_SC_LEVEL3_CACHE_SIZE));
#endif
  return largest_kib * 1024;
}

}  // namespace treefold::cpu
