// The back end that CUDA and OpenCL share. Each kind of task has a `schedule_task` and a
// `compile_task` in a header of its own.
#include <utility>

#include "backend/gpu/codegen/kernel_source.hpp"
#include "backend/gpu/codegen/prelude.hpp"
#include "backend/gpu/fold.hpp"
#include "backend/gpu/schedule/launches.hpp"
#include "backend/gpu/topk/topk.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"

namespace treefold::gpu {
namespace {

std::optional<backend::Schedule> schedule_task(const Driver& /*driver*/,
                                               const graph::MatmulTask& /*task*/,
                                               const backend::TuningConfig& /*config*/) {
  return std::nullopt;
}

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::MatmulTask& /*task*/,
                                                  const backend::TuningConfig& /*config*/) {
  fail(ErrorKind::Unavailable, "{} has no matmul kernel", to_string(driver.info().device));
}

class Gpu final : public backend::Backend {
 public:
  explicit Gpu(std::unique_ptr<Driver> driver) : driver_(std::move(driver)) {}

  const DeviceInfo& info() const override { return driver_->info(); }
  backend::Memory& memory() override { return *driver_; }
  std::span<const backend::TuningConfig> configs() const override { return tuning_configs(); }

  std::uint64_t checksum() const override { return checksum_; }

  std::optional<backend::Schedule> schedule(const graph::Task& task,
                                            const backend::TuningConfig& config) const override {
    const bool has_planes = ReduceStrategy::for_device(info(), false).use_planes;
    if (config.strategy && config.strategy->use_planes && !has_planes) return std::nullopt;
    return std::visit([&](const auto& kind) { return schedule_task(*driver_, kind, config); },
                      task);
  }

  std::unique_ptr<backend::Executable> compile(const graph::Task& task,
                                               const backend::TuningConfig& config) override {
    return std::visit([&](const auto& kind) { return compile_task(*driver_, kind, config); }, task);
  }

 private:
  std::unique_ptr<Driver> driver_;
  std::uint64_t checksum_ =
      stable_hash(prelude(info(), driver_->capabilities()) + kernel_templates());
};

}  // namespace

std::unique_ptr<backend::Backend> make_backend(std::unique_ptr<Driver> driver) {
  return std::make_unique<Gpu>(std::move(driver));
}

}  // namespace treefold::gpu
