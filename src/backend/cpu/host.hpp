// What the operating system says about this machine.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace treefold::cpu {

/// The cores in the process's affinity mask, or fewer under a control group's quota.
int usable_cores();

/// The tightest CPU quota on the process's control group and its parents, rounded up to whole
/// cores. `root` stands for "/".
std::optional<int> quota_cores(const std::filesystem::path& root);

/// Lets the calling thread run where the process's main thread may, and nowhere else.
void adopt_process_affinity();

/// Whether the processor's own prefetcher, following one stream, draws more from memory than
/// prefetch instructions for several do. So it is on AMD's Zen 4, and not on Intel's Xeons.
bool prefers_one_stream();

std::string processor_name();
std::int64_t memory_bytes();
std::int64_t last_level_cache_bytes();

}  // namespace treefold::cpu
