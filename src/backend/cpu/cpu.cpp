#include "backend/cpu/cpu.hpp"

#include <atomic>
#include <charconv>

#include "backend/cpu/attention/attention.hpp"
#include "backend/cpu/exact/exact_sum.hpp"
#include "backend/cpu/index.hpp"
#include "backend/cpu/layout/output_transpose.hpp"
#include "backend/cpu/matmul/matmul.hpp"
#include "backend/cpu/platform/host.hpp"
#include "backend/cpu/platform/memory.hpp"
#include "backend/cpu/scan/scan.hpp"
#include "backend/cpu/schedule/retry.hpp"
#include "backend/cpu/schedule/split_reduce.hpp"
#include "backend/cpu/segments/segments.hpp"
#include "backend/cpu/tile/executable.hpp"
#include "backend/cpu/topk/topk.hpp"
#include "core/environment.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "graph/task_kinds.hpp"

namespace treefold::cpu {
namespace {

using backend::TuningConfig;

constexpr int largest_tile_kib = 256;

std::atomic<int> chosen_limit = 0;
std::atomic<std::size_t> chosen_set = 0;

DeviceInfo describe(const InstructionSet& isa) {
  const int lanes = isa.vector_bytes / 4;
  return {.name = processor_name("/"),
          .architecture = std::string(isa.name),
          .driver = "built with " TREEFOLD_COMPILER,
          .compute_units = usable_cores(),
          .min_plane_width = lanes,
          .max_plane_width = lanes,
          .memory_bytes = memory_bytes(),
          .cache_bytes = last_level_cache_bytes()};
}

std::vector<TuningConfig> list_configs() {
  std::vector<TuningConfig> configs{{}};
  for (const bool shared : {false, true}) {
    for (const bool planes : {false, true}) configs.push_back({.strategy = {{planes, shared}}});
  }
  for (const int kib : {8, 16, 32, 64, 128, largest_tile_kib}) configs.push_back({.loads = kib});
  for (const int batches : {1, 32}) configs.push_back({.oversubscribe = batches});
  for (int threads = 1; threads < usable_cores(); threads *= 2) {
    configs.push_back({.threads = threads});
  }
  return configs;
}

std::unique_ptr<backend::Executable> executable_for(const graph::FoldTask& task,
                                                    const TuningConfig& config,
                                                    const InstructionSet& isa) {
  return with_retry(task, [&](const graph::FoldTask& variant) {
    if (auto split = try_split_reduce(variant, config, isa)) return split;
    if (auto buffered = try_buffered_output(variant, config, isa)) return buffered;
    return make_executable(variant, config, isa);
  });
}

/// It has no schedule here, so two fold tasks do its work.
std::unique_ptr<backend::Executable> executable_for(const graph::TwoWayTask& /*task*/,
                                                    const TuningConfig& /*config*/,
                                                    const InstructionSet& /*isa*/) {
  return nullptr;
}

std::unique_ptr<backend::Executable> executable_for(const graph::Task& task,
                                                    const TuningConfig& config) {
  return graph::visit_kind(
      task, [&](const auto& kind) { return executable_for(kind, config, current_set()); });
}

class CpuBackend final : public backend::Backend {
 public:
  CpuBackend() {
    for (const InstructionSet& isa : supported_instruction_sets()) infos_.push_back(describe(isa));
    const std::string wanted = environment_variable("TREEFOLD_INSTRUCTION_SET");
    if (!wanted.empty()) use_instruction_set(wanted);
  }

  const DeviceInfo& info() const override { return infos_[chosen_set]; }
  backend::Memory& memory() override { return host_memory(); }
  std::span<const TuningConfig> configs() const override { return configs_; }

  std::uint64_t checksum() const override {
    return stable_hash(current_set().name, stable_hash(TREEFOLD_CPU_SOURCES));
  }

  std::optional<backend::Schedule> schedule(const graph::Task& task,
                                            const TuningConfig& config) const override {
    if (config.lanes != 0 || config.loads > largest_tile_kib) return std::nullopt;
    const auto executable = executable_for(task, config);
    return executable ? std::optional(executable->schedule()) : std::nullopt;
  }

  std::unique_ptr<backend::Executable> compile(const graph::Task& task,
                                               const TuningConfig& config) override {
    return executable_for(task, config);
  }

 private:
  std::vector<DeviceInfo> infos_;  ///< One for each instruction set.
  std::vector<TuningConfig> configs_ = list_configs();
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

const InstructionSet& current_set() { return supported_instruction_sets()[chosen_set]; }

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
