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

/// Whether a core draws more from memory in one stream than in several, as AMD's Zen 4 does and
/// Intel's Xeons do not.
bool prefers_one_stream();

/// Overrules the processor, until it is given nothing, so that tests can try both on any machine.
void prefer_one_stream(std::optional<bool> preference);

/// The model of the first core, which keys its tunings. Linux has no names for Arm's models, so
/// those go by the numbers of their maker and design. `root` stands for "/".
std::string processor_name(const std::filesystem::path& root);

std::int64_t memory_bytes();
std::int64_t last_level_cache_bytes();

}  // namespace treefold::cpu
