// The back end that CUDA and OpenCL share. Each kind of task has a `schedule_task` and a
// `compile_task` in a header of its own.
#include <utility>
#include <vector>

#include "backend/gpu/attention/attention.hpp"
#include "backend/gpu/attention/source.hpp"
#include "backend/gpu/codegen/kernel_source.hpp"
#include "backend/gpu/codegen/prelude.hpp"
#include "backend/gpu/exact/exact_sum.hpp"
#include "backend/gpu/fold.hpp"
#include "backend/gpu/index/index.hpp"
#include "backend/gpu/matmul/matmul.hpp"
#include "backend/gpu/matmul/policy.hpp"
#include "backend/gpu/matmul/source.hpp"
#include "backend/gpu/scan/scan.hpp"
#include "backend/gpu/scan/source.hpp"
#include "backend/gpu/schedule/launches.hpp"
#include "backend/gpu/segments/segments.hpp"
#include "backend/gpu/topk/topk.hpp"
#include "backend/gpu/two_way.hpp"
#include "core/hash.hpp"
#include "graph/task_kinds.hpp"

namespace treefold::gpu {
namespace {

/// The configs of folds, and then one for each tile of a matrix product.
std::vector<backend::TuningConfig> all_configs() {
  std::vector configs(tuning_configs().begin(), tuning_configs().end());
  for (int tile = 1; tile <= matmul::max_tiles; ++tile) configs.push_back({.tile = tile});
  return configs;
}

class Gpu final : public backend::Backend {
 public:
  explicit Gpu(std::unique_ptr<Driver> driver) : driver_(std::move(driver)) {}

  const DeviceInfo& info() const override { return driver_->info(); }
  backend::Memory& memory() override { return *driver_; }
  std::span<const backend::TuningConfig> configs() const override { return configs_; }

  std::uint64_t checksum() const override { return checksum_; }

  std::optional<backend::Schedule> schedule(const graph::Task& task,
                                            const backend::TuningConfig& config) const override {
    const bool has_planes = ReduceStrategy::for_device(info(), false).use_planes;
    if (config.strategy && config.strategy->use_planes && !has_planes) return std::nullopt;
    return graph::visit_kind(
        task, [&](const auto& kind) { return schedule_task(*driver_, kind, config); });
  }

  std::unique_ptr<backend::Executable> compile(const graph::Task& task,
                                               const backend::TuningConfig& config) override {
    return graph::visit_kind(
        task, [&](const auto& kind) { return compile_task(*driver_, kind, config); });
  }

 private:
  std::unique_ptr<Driver> driver_;
  std::vector<backend::TuningConfig> configs_ = all_configs();
  std::uint64_t checksum_ = stable_hash(prelude(info(), driver_->capabilities()) +
                                        kernel_templates() + matmul::kernel_templates() +
                                        scan::kernel_templates() + attention::kernel_templates());
};

}  // namespace

std::unique_ptr<backend::Backend> make_backend(std::unique_ptr<Driver> driver) {
  return std::make_unique<Gpu>(std::move(driver));
}

}  // namespace treefold::gpu
