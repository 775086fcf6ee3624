#include "backend/gpu/segments/segments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "backend/gpu/codegen/prelude.hpp"
#include "backend/gpu/fold.hpp"
#include "backend/gpu/segments/launches.hpp"
#include "backend/gpu/segments/source.hpp"
#include "core/memory.hpp"

namespace treefold::gpu {
namespace segments {
namespace {

backend::Schedule describe(const graph::SegmentTask& task, const Launches& launches,
                           const backend::TuningConfig& config) {
  const Shape& shape = launches.shape;
  backend::Schedule schedule{
      .strategy = {.shared = shape.along},
      .description =
          fmt::format("{}segments-{} pack={}x{} piece={}",
                      task.grouping == graph::Grouping::Ids ? "sorted-" : "",
                      shape.along ? "along" : "across", shape.width, shape.depth, shape.piece),
      .launches = static_cast<int>(launches.steps.size())};
  if (config.strategy) {
    schedule.notes.emplace_back("the strategy goes unused: segments have one schedule");
  }
  return schedule;
}

class SegmentExecutable final : public backend::Executable {
 public:
  SegmentExecutable(Driver& driver, const graph::SegmentTask& task,
                    const backend::TuningConfig& config)
      : index_(task.inputs()),
        launches_(plan_launches(task, driver.capabilities())),
        schedule_(describe(task, launches_, config)),
        prelude_(prelude(driver.info(), driver.capabilities())),
        kernels_(compile_all(driver, prelude_, launches_.sources, std::string(kernel_name))) {}

  backend::Schedule schedule() const override { return schedule_; }
  std::size_t workspace_bytes() const override { return launches_.workspace_bytes; }

  std::string source() const override { return listing(prelude_, launches_.sources); }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    std::array<void*, graph::max_operands> pointers{};
    std::array<std::int64_t, 1 + table_part_words> table_part{};
    for (const Step& step : launches_.steps) {
      std::ranges::transform(step.pointers, pointers.begin(), [&](const Pointer& pointer) {
        const bool is_operand = pointer.operand != Pointer::workspace;
        return advance(is_operand ? operands[pointer.operand] : workspace, pointer.offset);
      });
      std::span<const std::int64_t> parameters = step.parameters;
      if (step.table_word >= 0) {
        const auto* table = static_cast<const std::int64_t*>(operands[index_]);
        table_part[0] = step.parameters[0];
        std::copy_n(table + step.table_word, table_part[0], &table_part[1]);
        parameters = table_part;
      }
      kernels_[step.source]->launch(step.launch, std::span(pointers).first(step.pointers.size()),
                                    std::as_bytes(parameters), stream);
    }
  }

 private:
  int index_;  ///< Among the operands.
  Launches launches_;
  backend::Schedule schedule_;
  std::string prelude_;
  std::vector<std::shared_ptr<const Kernel>> kernels_;
};

}  // namespace
}  // namespace segments

std::optional<backend::Schedule> schedule_task(const Driver& driver, const graph::SegmentTask& task,
                                               const backend::TuningConfig& config) {
  return segments::describe(task, segments::plan_launches(task, driver.capabilities()), config);
}

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::SegmentTask& task,
                                                  const backend::TuningConfig& config) {
  check_float64(task.graph, driver.info());
  return std::make_unique<segments::SegmentExecutable>(driver, task, config);
}

}  // namespace treefold::gpu
