#pragma once

#include <array>
#include <atomic>
#include <cstring>

#include "backend/cpu/cpu.hpp"
#include "core/fail.hpp"

namespace treefold::test {

/// Computes on the CPU, with a clock that its runs advance by set amounts. Candidate 1 is faster
/// than the default, but needs an aligned output. Candidate 2 is faster still, but leaves its
/// output unwritten.
class ScriptedBackend final : public backend::Backend, private backend::Memory {
 public:
  explicit ScriptedBackend(Device device)
      : about{.device = device,
              .name = "scripted",
              .compute_units = 1,
              .memory_bytes = 1 << 30,
              .cache_bytes = 1 << 30} {}

  DeviceInfo about;
  std::uint64_t kernel_checksum = 1;
  bool capturing = false;
  bool out_of_memory = false;
  std::atomic<int> timings = 0;

  const DeviceInfo& info() const override { return about; }
  backend::Memory& memory() override { return *this; }
  std::span<const backend::TuningConfig> configs() const override { return configs_; }
  std::uint64_t checksum() const override { return kernel_checksum; }

  std::optional<backend::Schedule> schedule(const graph::Task& task,
                                            const backend::TuningConfig& config) const override {
    if (config.loads == 1 && task.info().operands.back().alignment < 16) return {};
    return backend::Schedule{.description = "candidate " + std::to_string(config.loads)};
  }

  std::unique_ptr<backend::Executable> compile(const graph::Task& task,
                                               const backend::TuningConfig& config) override {
    auto made = std::make_unique<Executable>();
    made->real = cpu::backend().compile(task, {.threads = 1});
    made->described = schedule(task, config).value();
    made->candidate = config.loads;
    return made;
  }

 private:
  static inline thread_local double now = 0;

  struct Executable final : backend::Executable {
    backend::Schedule schedule() const override { return described; }
    std::string source() const override { return {}; }
    std::size_t workspace_bytes() const override { return real->workspace_bytes(); }
    void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
      now += 3 - candidate;
      if (candidate != 2) real->run(operands, workspace, stream);
    }

    std::unique_ptr<backend::Executable> real;
    backend::Schedule described;
    int candidate = 0;
  };

  std::shared_ptr<void> allocate(std::size_t bytes, Stream stream) override {
    if (out_of_memory) fail(ErrorKind::OutOfMemory, "the scripted device is full");
    return cpu::backend().memory().allocate(bytes, stream);
  }
  void copy(void* to, const void* from, std::size_t bytes, backend::Direction /*direction*/,
            Stream /*stream*/) override {
    std::memcpy(to, from, bytes);
  }
  void synchronize(Stream /*stream*/) override {}
  bool is_capturing(Stream /*stream*/) override { return capturing; }
  double time(const std::function<void()>& work, Stream /*stream*/) override {
    ++timings;
    const double start = now;
    work();
    return now - start;
  }

  std::array<backend::TuningConfig, 3> configs_{{{}, {.loads = 1}, {.loads = 2}}};
};

}  // namespace treefold::test
