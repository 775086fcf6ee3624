// Compiles and launches the kernels of a scan.
#include "backend/gpu/scan/scan.hpp"

#include <algorithm>
#include <array>

#include "backend/gpu/codegen/prelude.hpp"
#include "backend/gpu/fold.hpp"
#include "backend/gpu/scan/fields.hpp"
#include "backend/gpu/scan/source.hpp"
#include "core/fail.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold::gpu {
namespace scan {
namespace {

/// The workspace starts with a counter, and look_back.cl puts the totals after this many bytes.
constexpr std::int64_t counter_bytes = 128;

struct Step {
  Job job;
  Launch launch;
  std::vector<std::int64_t> parameters;
  std::shared_ptr<const Kernel> kernel{};
};

/// The launches of a schedule, not yet compiled.
struct Steps {
  Steps(const graph::ScanTask& task, const Schedule& s, const Capabilities& device) {
    std::int64_t entries = 0;
    for (std::int64_t count = s.tiles - 1; count > 0; count /= s.slots()) entries += count;
    const graph::Layout layout = task.layout_in_order();
    const auto add = [&](Job job, std::int64_t blocks_per_set, std::int64_t first_entry = 0,
                         std::int64_t next_entry = 0) {
      std::vector<std::int64_t> words{layout.length, layout.rows / s.width, s.sets,    s.tiles - 1,
                                      entries,       first_entry,           next_entry};
      words.insert(words.end(), layout.kept.begin(), layout.kept.end());
      words.back() /= s.width;
      for (const graph::Operand& operand : layout.operands) {
        words.push_back(operand.reduced_strides[0]);
        words.insert(words.end(), operand.kept_strides.begin(), operand.kept_strides.end());
      }
      list.push_back({job, {.blocks = s.sets * blocks_per_set, .threads = s.threads()}, words});
    };
    if (s.tiles == 1) {
      add(Job::Scan, 1);
      return;
    }

    const std::int64_t entry_bytes =
        8 * words_of(fields_of(task.graph), false) * s.width * s.groups;
    workspace_bytes = round_up(counter_bytes + s.sets * entries * entry_bytes, max_alignment);
    if (device.dialect == Dialect::Cuda) {
      const std::int64_t vectors = workspace_bytes / max_alignment;
      list.push_back({Job::Clear,
                      {.blocks = ceil_div(vectors, clearing_threads), .threads = clearing_threads},
                      {vectors}});
      add(Job::ScanAndWait, s.tiles);
      list.back().launch.overlaps_previous = device.overlaps_launches;
      return;
    }
    add(Job::PublishTiles, s.tiles - 1);
    for (std::int64_t first = 0, count = s.tiles - 1; count >= s.slots(); count /= s.slots()) {
      add(Job::PublishDigits, count / s.slots(), first, first + count);
      first += count;
    }
    add(Job::Scan, s.tiles);
  }

  std::vector<Step> list;
  std::int64_t workspace_bytes = 0;
};

backend::Schedule describe(const Schedule& s, const Steps& steps,
                           const backend::TuningConfig& config) {
  backend::Schedule described{
      .strategy = {.use_planes = s.lanes > 1, .shared = s.workers > 1 || s.tiles > 1},
      .description = to_string(s),
      .launches = static_cast<int>(steps.list.size())};
  const ReduceStrategy asked = config.strategy.value_or(described.strategy);
  if (asked.use_planes && s.lanes == 1) {
    described.notes.emplace_back("planes go unused: neighbouring threads have different rows");
  }
  if (asked.shared != described.strategy.shared) {
    described.notes.emplace_back("a scan shares just those rows that one worker cannot hold");
  }
  return described;
}

class Scan final : public backend::Executable {
 public:
  Scan(Driver& driver, const graph::ScanTask& task, const Schedule& schedule,
       const backend::TuningConfig& config)
      : steps_(task, schedule, driver.capabilities()),
        schedule_(describe(schedule, steps_, config)),
        prelude_(prelude(driver.info(), driver.capabilities())) {
    if (const std::int64_t blocks = schedule.sets * schedule.tiles; blocks >> 31 != 0) {
      fail(ErrorKind::InvalidArgument,
           "{} blocks are more than one launch can have; scan fewer rows at a time", blocks);
    }
    const graph::Layout layout = task.layout_in_order();
    for (const graph::Operand& operand : layout.operands) offsets_.push_back(operand.offset);
    for (const Step& step : steps_.list) sources_.push_back(job_source(task, schedule, step.job));
    const auto kernels = compile_all(driver, prelude_, sources_, std::string(scan_entry));
    for (std::size_t i = 0; i < kernels.size(); ++i) steps_.list[i].kernel = kernels[i];
  }

  backend::Schedule schedule() const override { return schedule_; }
  std::size_t workspace_bytes() const override { return steps_.workspace_bytes; }

  std::string source() const override { return listing(prelude_, sources_); }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    std::array<void*, graph::max_operands + 1> pointers{steps_.workspace_bytes > 0 ? workspace
                                                                                   : nullptr};
    for (std::size_t i = 0; i < offsets_.size(); ++i) {
      pointers[i + 1] = advance(operands[i], offsets_[i]);
    }
    for (const Step& step : steps_.list) {
      const std::size_t count = 1 + (step.job == Job::Clear ? 0 : offsets_.size());
      step.kernel->launch(step.launch, std::span(pointers).first(count),
                          std::as_bytes(std::span(step.parameters)), stream);
    }
  }

 private:
  Steps steps_;
  backend::Schedule schedule_;
  std::string prelude_;
  std::vector<std::string> sources_;
  std::vector<std::int64_t> offsets_;
};

}  // namespace
}  // namespace scan

std::optional<backend::Schedule> schedule_task(const Driver& driver, const graph::ScanTask& task,
                                               const backend::TuningConfig& config) {
  const std::optional<scan::Schedule> chosen = scan::choose_schedule(task, driver, config);
  if (!chosen) return std::nullopt;
  return scan::describe(*chosen, scan::Steps(task, *chosen, driver.capabilities()), config);
}

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::ScanTask& task,
                                                  const backend::TuningConfig& config) {
  check_float64(task.graph, driver.info());
  return std::make_unique<scan::Scan>(driver, task,
                                      scan::choose_schedule(task, driver, config).value(), config);
}

}  // namespace treefold::gpu
