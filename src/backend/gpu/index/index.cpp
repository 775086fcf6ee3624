#include "backend/gpu/index/index.hpp"

#include <fmt/core.h>

#include <array>
#include <string_view>

#include "backend/gpu/codegen/prelude.hpp"
#include "core/integers.hpp"

namespace treefold::gpu {
namespace {

class IndexCopy final : public backend::Executable {
 public:
  IndexCopy(Driver& driver, const graph::IndexTask& task)
      : parameters_{task.count(), task.from_length, task.to_length, task.inner},
        launch_{.blocks = ceil_div(task.count(), threads), .threads = threads} {
    using enum graph::Indexing;
    constexpr std::string_view text =
#include "embedded/backend/gpu/index/index.cl"
        ;
    source_ = fmt::format(
        "{}#define TF_THREADS {}\n#define TF_UNIT {}\n#define TF_GATHERS {:d}\n"
        "#define TF_SCATTERS {:d}\n#define TF_LOCATES {:d}\n{}",
        prelude(driver.info(), driver.capabilities()), threads, task.unit, task.indexing == Gather,
        task.indexing == Scatter, task.indexing == Locate, text);
    kernel_ = driver.compile(source_, "treefold_index");
  }

  backend::Schedule schedule() const override { return {.description = "index"}; }
  std::string source() const override { return source_; }
  std::size_t workspace_bytes() const override { return 0; }

  void run(std::span<void* const> operands, void* /*workspace*/, Stream stream) const override {
    kernel_->launch(launch_, operands, std::as_bytes(std::span(parameters_)), stream);
  }

 private:
  static constexpr int threads = 256;

  std::array<std::int64_t, 4> parameters_;
  Launch launch_;
  std::string source_;
  std::shared_ptr<const Kernel> kernel_;
};

}  // namespace

std::optional<backend::Schedule> schedule_task(const Driver& /*driver*/,
                                               const graph::IndexTask& /*task*/,
                                               const backend::TuningConfig& /*config*/) {
  return backend::Schedule{.description = "index"};
}

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::IndexTask& task,
                                                  const backend::TuningConfig& /*config*/) {
  return std::make_unique<IndexCopy>(driver, task);
}

}  // namespace treefold::gpu
