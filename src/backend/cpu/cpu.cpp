#include "backend/cpu/cpu.hpp"

#include <atomic>
#include <charconv>

#include "backend/cpu/executable.hpp"
#include "backend/cpu/host.hpp"
#include "backend/cpu/memory.hpp"
#include "backend/cpu/regrouping.hpp"
#include "backend/cpu/staging.hpp"
#include "core/environment.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"

namespace treefold::cpu {
namespace {

using backend::Tactic;

constexpr int largest_tile_kib = 256;

std::atomic<int> chosen_limit = 0;
std::atomic<std::size_t> chosen_set = 0;

const InstructionSet& current_set() { return supported_instruction_sets()[chosen_set]; }

DeviceInfo describe(const InstructionSet& isa) {
  const int lanes = isa.vector_bytes / 4;
  return {.name = processor_name(),
          .architecture = std::string(isa.name),
          .driver = "built with " TREEFOLD_COMPILER,
          .compute_units = usable_cores(),
          .min_plane_width = lanes,
          .max_plane_width = lanes,
          .memory_bytes = memory_bytes(),
          .cache_bytes = last_level_cache_bytes()};
}

std::vector<Tactic> list_tactics() {
  std::vector<Tactic> tactics{{}};
  for (const bool shared : {false, true}) {
    for (const bool planes : {false, true}) tactics.push_back({.strategy = {{planes, shared}}});
  }
  for (const int kib : {8, 16, 32, 64, 128, largest_tile_kib}) tactics.push_back({.loads = kib});
  for (const int batches : {1, 32}) tactics.push_back({.oversubscribe = batches});
  for (int threads = 1; threads < usable_cores(); threads *= 2) {
    tactics.push_back({.threads = threads});
  }
  return tactics;
}

std::unique_ptr<backend::Executable> executable_for(const plan::Task& task, const Tactic& tactic) {
  const InstructionSet& isa = current_set();
  if (auto regrouped = regroup(task, tactic, isa)) return regrouped;
  if (auto staged = stage_results(task, tactic, isa)) return staged;
  return make_executable(task, tactic, isa);
}

class CpuBackend final : public backend::Backend {
 public:
  CpuBackend() {
    for (const InstructionSet& isa : supported_instruction_sets()) infos_.push_back(describe(isa));
  }

  const DeviceInfo& info() const override { return infos_[chosen_set]; }
  backend::Memory& memory() override { return host_memory(); }
  std::span<const Tactic> tactics() const override { return tactics_; }

  std::uint64_t checksum() const override {
    return stable_hash(current_set().name, stable_hash(TREEFOLD_CPU_SOURCES));
  }

  std::optional<backend::Schedule> schedule(const plan::Task& task,
                                            const Tactic& tactic) const override {
    if (tactic.lanes != 0 || tactic.loads > largest_tile_kib) return std::nullopt;
    return executable_for(task, tactic)->schedule();
  }

  std::unique_ptr<backend::Executable> compile(const plan::Task& task,
                                               const Tactic& tactic) override {
    return executable_for(task, tactic);
  }

  std::unique_ptr<backend::Executable> compile(const plan::TopKTask& task,
                                               const Tactic& tactic) override {
    return make_executable(task, tactic, current_set());
  }

 private:
  std::vector<DeviceInfo> infos_;  ///< One for each instruction set.
  std::vector<Tactic> tactics_ = list_tactics();
};

}  // namespace

backend::Backend& backend() {
  static auto* const cpu = new CpuBackend;  // Never destroyed: calls may still run at exit.
  return *cpu;
}

void set_thread_limit(int count) { chosen_limit = count; }

int thread_limit() {
  if (const int limit = chosen_limit; limit > 0) return limit;
  const std::string text = environment_variable("TREEFOLD_NUM_THREADS");
  int count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (!text.empty() && (error != std::errc() || end != text.data() + text.size() || count < 0)) {
    fail(ErrorKind::InvalidArgument,
         "TREEFOLD_NUM_THREADS is \"{}\"; set it to a number of threads, or 0 for every core",
         text);
  }
  return count > 0 ? count : usable_cores();
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& isa : supported_instruction_sets()) names.emplace_back(isa.name);
  return names;
}

void use_instruction_set(std::string_view name) {
  const std::vector<std::string> names = instruction_sets();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    fail(ErrorKind::Unavailable,
         "this processor or build lacks the instruction set \"{}\"; its best is {}", name,
         names.front());
  }
  chosen_set = found - names.begin();
}

}  // namespace treefold::cpu
