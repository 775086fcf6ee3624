#include "backend/gpu/attention/executable.hpp"

#include <utility>

#include "backend/gpu/codegen/prelude.hpp"
#include "core/memory.hpp"

namespace treefold::gpu::attention {
namespace {

/// As in kernels/pipeline.cu.
struct PipelineArguments {
  std::array<TensorMap, Result + 1> maps;
  std::array<MapSteps, Result + 1> steps;
  Parameters parameters;
};

class Attention final : public backend::Executable {
 public:
  Attention(Driver& driver, const Variant& variant, Launches launches, backend::Schedule schedule)
      : driver_(driver),
        variant_(variant),
        launches_(std::move(launches)),
        schedule_(std::move(schedule)) {
    const std::string start = prelude(driver.info(), driver.capabilities());
    for (const KernelLaunch& launch : launches_.kernels) {
      kernels_.push_back(driver.compile(start + kernel_source(launch.kind, variant), kernel_entry));
    }
  }

  backend::Schedule schedule() const override { return schedule_; }
  std::size_t workspace_bytes() const override { return launches_.workspace_bytes; }

  std::string source() const override {
    std::vector<std::string> sources;
    for (const KernelLaunch& launch : launches_.kernels) {
      sources.push_back(kernel_source(launch.kind, variant_));
    }
    return listing(prelude(driver_.info(), driver_.capabilities()), sources);
  }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      const KernelLaunch& launch = launches_.kernels[i];
      std::array<void*, RoleCount> pointers{};
      for (std::size_t j = 0; j < launch.pointers.size(); ++j) {
        pointers[j] = launch.pointers[j].resolve(operands, workspace);
      }
      const auto launch_with = [&](const auto& arguments) {
        kernels_[i]->launch(launch.launch, std::span(pointers).first(launch.pointers.size()),
                            std::as_bytes(std::span(&arguments, 1)), stream);
      };
      if (uses_tensor_cores(launch.kind)) {
        launch_with(with_maps(launch, pointers));
      } else {
        std::visit(launch_with, launch.parameters);
      }
    }
  }

 private:
  PipelineArguments with_maps(const KernelLaunch& launch, std::span<void* const> pointers) const {
    PipelineArguments arguments{.parameters = std::get<Parameters>(launch.parameters)};
    for (std::size_t role = 0; role < launch.mapped.size(); ++role) {
      const std::optional<MappedTensor>& tensor = launch.mapped[role];
      if (!tensor) continue;
      arguments.maps[role] =
          driver_.map_tensor(tensor->boxed, advance(pointers[role], tensor->offset));
      arguments.steps[role] = tensor->steps;
    }
    return arguments;
  }

  const Driver& driver_;
  Variant variant_;
  Launches launches_;
  backend::Schedule schedule_;
  std::vector<std::shared_ptr<const Kernel>> kernels_;
};

}  // namespace

std::unique_ptr<backend::Executable> make_executable(Driver& driver, const Variant& variant,
                                                     Launches launches,
                                                     backend::Schedule schedule) {
  return std::make_unique<Attention>(driver, variant, std::move(launches), std::move(schedule));
}

}  // namespace treefold::gpu::attention
