// Compiles and launches the kernels of a graph of maps and folds.
#include "backend/gpu/fold.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "backend/gpu/cluster_fallback.hpp"
#include "backend/gpu/codegen/kernel_source.hpp"
#include "backend/gpu/codegen/parameters.hpp"
#include "backend/gpu/codegen/prelude.hpp"
#include "backend/gpu/schedule/launches.hpp"
#include "core/fail.hpp"
#include "core/memory.hpp"

namespace treefold::gpu {
namespace {

constexpr int max_kernel_operands = 128;

backend::Schedule describe(const Launches& launches, const backend::TuningConfig& config) {
  const Schedule& main = launches.specs[0].schedule;
  backend::Schedule described{.strategy = main.strategy(),
                              .description = to_string(main),
                              .launches = static_cast<int>(launches.specs.size())};
  const ReduceStrategy asked = config.strategy.value_or(described.strategy);
  if (asked.use_planes && !described.strategy.use_planes) {
    described.notes.emplace_back(
        "planes go unused: neighbours in memory belong to different outputs");
  }
  if (asked.shared && !described.strategy.shared) {
    described.notes.emplace_back("rows are not shared: one load by each lane covers a whole row");
  }
  return described;
}

class Reduce final : public backend::Executable {
 public:
  Reduce(Driver& driver, const Launches& launches, backend::Schedule schedule)
      : schedule_(std::move(schedule)),
        workspace_bytes_(launches.workspace_bytes),
        prelude_(prelude(driver.info(), driver.capabilities())) {
    for (const LaunchSpec& spec : launches.specs) {
      sources_.push_back(kernel_source(spec));
      Step& step =
          steps_.emplace_back(Step{.launch = {.blocks = spec.schedule.blocks(spec.task.layout),
                                              .threads = spec.schedule.threads(),
                                              .cluster = spec.schedule.cluster,
                                              .overlaps_previous = spec.follows,
                                              .shared_bytes = spec.schedule.counter_bytes()},
                                   .parameters = make_parameters(spec)});
      const std::vector<bool> used = graph::used_operands(spec.task.graph);
      for (std::size_t i = 0; i < used.size(); ++i) {
        step.operands.emplace_back(used[i] ? spec.pointers[i] : unused,
                                   spec.task.layout.operands[i].offset);
      }
      if (spec.flag != FlagUse::None) step.operands.emplace_back(workspace_pointer, 0);
      check_limits(step, driver);
    }
    const auto kernels = compile_all(driver, prelude_, sources_, std::string(kernel_entry));
    for (std::size_t i = 0; i < steps_.size(); ++i) steps_[i].kernel = kernels[i];
  }

  backend::Schedule schedule() const override { return schedule_; }
  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  std::string source() const override { return listing(prelude_, sources_); }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    std::array<void*, max_kernel_operands> pointers;
    for (const Step& step : steps_) {
      std::size_t count = 0;
      for (const auto& [pointer, offset] : step.operands) {
        pointers[count++] =
            pointer == unused
                ? nullptr
                : advance(pointer < std::ssize(operands) ? operands[pointer] : workspace, offset);
      }
      step.kernel->launch(step.launch, std::span(pointers).first(count),
                          std::as_bytes(std::span(step.parameters)), stream);
    }
  }

 private:
  static constexpr int unused = -1;
  static constexpr int workspace_pointer = max_kernel_operands;  ///< Like any past the caller's.

  struct Step {
    Launch launch;
    std::vector<std::int64_t> parameters;
    std::vector<std::pair<int, std::int64_t>> operands;  ///< A `LaunchSpec` pointer, and an offset.
    std::shared_ptr<const Kernel> kernel;
  };

  static void check_limits(const Step& step, const Driver& driver) {
    const auto bytes = 8 * (std::ssize(step.parameters) + 2 * std::ssize(step.operands));
    if (bytes > driver.capabilities().max_parameter_bytes ||
        step.operands.size() > max_kernel_operands) {
      fail(ErrorKind::InvalidArgument,
           "the kernel needs {} bytes of arguments and {} allows {}; use fewer axes that do not "
           "merge",
           bytes, to_string(driver.info().device), driver.capabilities().max_parameter_bytes);
    }
    if (step.launch.blocks >> 31 != 0) {
      fail(ErrorKind::InvalidArgument,
           "{} blocks are more than one launch can have; reduce it in parts", step.launch.blocks);
    }
  }

  backend::Schedule schedule_;
  std::size_t workspace_bytes_;
  std::string prelude_;
  std::vector<std::string> sources_;
  std::vector<Step> steps_;
};

Launches launches_for(const Driver& driver, const graph::FoldTask& task,
                      const backend::TuningConfig& config, bool allows_clusters = true) {
  Capabilities capabilities = driver.capabilities();
  if (!allows_clusters) capabilities.max_cluster_blocks = 1;
  const Target target{driver.info(), capabilities};
  return plan_launches(task, config, target);
}

}  // namespace

void check_float64(const graph::Graph& graph, const DeviceInfo& device) {
  for (graph::Value value = 0; value < graph.size() && !device.has_float64; ++value) {
    if (graph[value].type != DType::Float64) continue;
    fail(ErrorKind::Unavailable, "{} ({}) has no float64 arithmetic, which this call needs",
         to_string(device.device), device.name);
  }
}

std::optional<backend::Schedule> schedule_task(const Driver& driver, const graph::FoldTask& task,
                                               const backend::TuningConfig& config) {
  return describe(launches_for(driver, task, config), config);
}

std::unique_ptr<backend::Executable> compile_launches(Driver& driver, const Launches& launches) {
  return std::make_unique<Reduce>(driver, launches, describe(launches, {}));
}

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::FoldTask& task,
                                                  const backend::TuningConfig& config) {
  check_float64(task.graph, driver.info());
  const Launches launches = launches_for(driver, task, config);
  auto usual = std::make_unique<Reduce>(driver, launches, describe(launches, config));
  const auto has_cluster = [](const LaunchSpec& spec) { return spec.schedule.cluster > 1; };
  if (std::ranges::none_of(launches.specs, has_cluster)) return usual;
  return with_cluster_fallback(driver, std::move(usual), [&driver, task, config] {
    const Launches plain = launches_for(driver, task, config, /*allows_clusters=*/false);
    return std::make_unique<Reduce>(driver, plain, describe(plain, config));
  });
}

}  // namespace treefold::gpu
