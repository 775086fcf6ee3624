#include "backend/gpu/matmul/executable.hpp"

#include <utility>

#include "backend/gpu/codegen/prelude.hpp"
#include "backend/gpu/matmul/launches.hpp"
#include "backend/gpu/matmul/source.hpp"

namespace treefold::gpu::matmul {
namespace {

/// As in kernels/tensor_cores.cu.
struct TensorCoreArguments {
  std::array<TensorMap, 3> maps;
  Parameters parameters;
};

class Product final : public backend::Executable {
 public:
  Product(Driver& driver, Launches launches, backend::Schedule schedule)
      : driver_(driver), launches_(std::move(launches)), schedule_(std::move(schedule)) {
    const std::string start = prelude(driver.info(), driver.capabilities());
    for (const KernelLaunch& launch : launches_.kernels) {
      kernels_.push_back(driver.compile(start + launch.source, kernel_entry));
    }
  }

  backend::Schedule schedule() const override { return schedule_; }
  std::size_t workspace_bytes() const override { return launches_.workspace_bytes; }

  std::string source() const override {
    std::vector<std::string> sources;
    for (const KernelLaunch& launch : launches_.kernels) {
      sources.push_back(launch.source);
    }
    return listing(prelude(driver_.info(), driver_.capabilities()), sources);
  }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      const KernelLaunch& launch = launches_.kernels[i];
      std::array<void*, SlotCount> pointers{};
      for (int slot = 0; slot < SlotCount; ++slot) {
        pointers[slot] = launch.pointers[slot].resolve(operands, workspace);
      }
      const auto launch_with = [&](const auto& arguments) {
        kernels_[i]->launch(launch.launch, pointers, std::as_bytes(std::span(&arguments, 1)),
                            stream);
      };
      if (launch.boxed.empty()) {
        launch_with(launch.parameters);
        continue;
      }
      const std::array mapped{pointers[A], pointers[B], pointers[Result]};
      TensorCoreArguments arguments{.parameters = launch.parameters};
      for (std::size_t j = 0; j < launch.boxed.size(); ++j) {
        arguments.maps[j] = driver_.map_tensor(launch.boxed[j], mapped[j]);
      }
      launch_with(arguments);
    }
  }

 private:
  const Driver& driver_;
  Launches launches_;
  backend::Schedule schedule_;
  std::vector<std::shared_ptr<const Kernel>> kernels_;
};

}  // namespace

std::unique_ptr<backend::Executable> make_executable(Driver& driver, const graph::MatmulTask& task,
                                                     const Tiling& tiling,
                                                     backend::Schedule schedule) {
  return std::make_unique<Product>(driver, plan_launches(task, tiling, driver.capabilities()),
                                   std::move(schedule));
}

}  // namespace treefold::gpu::matmul
