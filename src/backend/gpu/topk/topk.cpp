#include "backend/gpu/topk/topk.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "backend/gpu/codegen/prelude.hpp"
#include "backend/gpu/topk/passes.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"
#include "numerics/portable_types.hpp"
#include "numerics/types.hpp"

namespace treefold::gpu {
namespace {

constexpr std::string_view entries_source =
#include "embedded/backend/gpu/topk/entries.cl"
    ;
constexpr std::string_view groups_source =
#include "embedded/backend/gpu/topk/groups.cl"
    ;
constexpr std::string_view radix_source =
#include "embedded/backend/gpu/topk/radix.cl"
    ;
constexpr std::string_view select_source =
#include "embedded/backend/gpu/topk/select.cl"
    ;
constexpr std::string_view merge_source =
#include "embedded/backend/gpu/topk/merge.cl"
    ;

// By `TopKPass::Kind`.
constexpr std::array pass_names{"groups", "radix", "select", "merge"};
constexpr std::array pass_sources{groups_source, radix_source, select_source, merge_source};

constexpr std::int64_t max_launch_blocks = 1 << 30;

/// What every multiple of `step` elements along a row of an operand is aligned to.
int element_alignment(const graph::Operand& operand, std::int64_t step = 1) {
  std::int64_t bits = operand.alignment | step * operand.reduced_strides[0];
  for (const std::int64_t stride : operand.kept_strides) bits |= stride;
  return alignment_of(bits);
}

std::string kernel_source(const graph::TopKTask& task, const TopKPass& pass, bool is_last) {
  std::string text;
  const auto define = [&](std::string_view name, auto value) {
    text += fmt::format("#define TF_{} {:d}\n", name, value);
  };
  const std::vector<graph::Operand>& operands = task.layout.operands;
  const auto define_access = [&](const std::string& prefix, int operand, DType type) {
    define(prefix + "SIZE", size_of(type));
    define(prefix + "ALIGNMENT", std::min(size_of(type), element_alignment(operands[operand])));
  };
  define_access("", 0, task.type);
  define_access("VALUE_", 1, task.value_type);
  define_access("INDEX_", 2, task.index_type);
  define("RANK", task.layout.kept.size());
  define("IS_DENSE", operands[0].reduced_strides[0] == size_of(task.type));
  define("IS_SWAPPED", operands[0].byte_swapped);
  define("IS_FLOAT", is_float(task.type));
  define("IS_SINGLE", task.type == DType::Float32 || task.type == DType::BFloat16);  // Or its top.
  define("IS_SIGNED", is_signed_integer(task.type));
  define("IS_BOOL", task.type == DType::Bool);
  define("LARGEST", task.largest);
  define("ENTRY_SIZE", topk_entry_bytes(task));
  define("IS_COLUMNS", task.layout.kind == graph::LayoutClass::Columns);
  define("GROUP_SIZE", pass.group_size);
  define("READS_INPUT", pass.source == TopKPass::Source::Input);
  define("READS_GROUPS", pass.source == TopKPass::Source::Groups);
  define("IS_LAST_PASS", is_last);
  define("THREADS", pass.threads);
  define("ITEMS", pass.items);
  define("VECTOR", pass.vector);
  define("VECTOR_ALIGNMENT", element_alignment(operands[0], pass.vector));
  define("ENDS_IN_VECTOR", task.layout.length % pass.vector != 0);
  define("TILE_GROUPS", topk_tile_groups);
  if (pass.kind == TopKPass::Kind::Radix) {
    define("INDEX_DIGITS",
           ceil_div(ceil_log2(task.layout.length + topk_tile_groups * max_topk_group_size), 8));
  }
  if (pass.kind == TopKPass::Kind::Select) {
    define("TEAM", pass.team);
    define("HAS_SPANS", pass.count > pass.span);
    define("FILTERS", pass.filters);
    define("CAPACITY", pass.team == 1 ? task.k
                       : pass.filters ? std::max(pass.team, ceil_pow2(task.k) * pass.items)
                                      : pass.span);
  }

  const std::uint64_t infinity = numerics::greatest_magnitude_bits(task.value_type);
  const std::string value = task.value_type == task.type
                                ? "(bits)"
                                : fmt::format("tf_bits_f32(tf_cast_{}_f32((u8)(bits)))",
                                              numerics::portable_name(task.type));
  return text + fmt::format(
                    "#define TF_GREATEST_FLOAT (Bits){:#x}\n#define TF_QUIET_NAN (Bits){:#x}\n"
                    "#define TF_VALUE(bits) {}\n{}{}",
                    numerics::greatest_magnitude_bits(task.type), infinity | infinity >> 1, value,
                    entries_source, pass_sources[static_cast<int>(pass.kind)]);
}

std::vector<std::int64_t> make_parameters(const graph::TopKTask& task, const TopKPass& pass) {
  const graph::Layout& layout = task.layout;
  std::vector<std::int64_t> words{0,          layout.rows, task.k,    layout.length,
                                  pass.count, pass.run,    pass.span, pass.out_count};
  for (const graph::Operand& operand : layout.operands) words.push_back(operand.reduced_strides[0]);
  words.insert(words.end(), layout.kept.begin(), layout.kept.end());
  for (const graph::Operand& operand : layout.operands) {
    words.insert(words.end(), operand.kept_strides.begin(), operand.kept_strides.end());
  }
  return words;
}

backend::Schedule describe(const graph::TopKTask& task, std::span<const TopKPass> passes,
                           const backend::TuningConfig& config) {
  backend::Schedule schedule{
      .strategy = {.shared = passes[0].kind != TopKPass::Kind::Select || passes[0].team > 1},
      .description = "topk",
      .launches = 0};
  for (const TopKPass& pass : passes) {
    schedule.description +=
        fmt::format(" {}={}", pass_names[static_cast<int>(pass.kind)], pass.span);
    schedule.launches +=
        static_cast<int>(ceil_div(pass.blocks(task.layout.rows), max_launch_blocks));
  }
  if (config.strategy.value_or(schedule.strategy) != schedule.strategy) {
    schedule.notes.emplace_back("the strategy goes unused: topk has one schedule");
  }
  return schedule;
}

class TopK final : public backend::Executable {
 public:
  TopK(Driver& driver, const graph::TopKTask& task, const backend::TuningConfig& config)
      : prelude_(prelude(driver.info(), driver.capabilities())) {
    for (int i = 0; i < 3; ++i) offsets_[i] = task.layout.operands[i].offset;
    const std::vector<TopKPass> passes = plan_topk(task, driver.capabilities());
    schedule_ = describe(task, passes, config);
    for (const TopKPass& pass : passes) {
      sources_.push_back(kernel_source(task, pass, &pass == &passes.back()));
    }
    const auto kernels = compile_all(driver, prelude_, sources_, "topk");
    for (std::size_t i = 0; i < passes.size(); ++i) add_pass(driver, task, passes, i, kernels[i]);
  }

  backend::Schedule schedule() const override { return schedule_; }
  std::string source() const override { return listing(prelude_, sources_); }
  std::size_t workspace_bytes() const override { return halves_[0] + halves_[1]; }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    const std::array halves{workspace, advance(workspace, halves_[0])};
    for (const Step& step : steps_) {
      const std::array pointers{
          advance(operands[0], offsets_[0]), advance(operands[1], offsets_[1]),
          advance(operands[2], offsets_[2]), halves[1 - step.half], halves[step.half]};
      step.kernel->launch(step.launch, pointers, std::as_bytes(std::span(step.parameters)), stream);
    }
  }

 private:
  struct Step {
    std::shared_ptr<const Kernel> kernel;
    Launch launch;
    std::vector<std::int64_t> parameters;
    std::size_t half = 0;  ///< Of the workspace, that it writes. It reads the other.
  };

  void add_pass(const Driver& driver, const graph::TopKTask& task, std::span<const TopKPass> passes,
                std::size_t index, const std::shared_ptr<const Kernel>& kernel) {
    const TopKPass& pass = passes[index];
    const bool is_last = index + 1 == passes.size();
    const std::int64_t rows = task.layout.rows;
    Step step{.kernel = kernel,
              .launch = {.threads = static_cast<int>(pass.threads),
                         .overlaps_previous = index > 0 && driver.capabilities().overlaps_launches},
              .parameters = make_parameters(task, pass),
              .half = index % 2};
    if (!is_last) {
      const std::int64_t bytes = element_count({rows, pass.out_count, topk_entry_bytes(task)});
      halves_[step.half] = std::max(halves_[step.half], round_up(bytes, max_alignment));
    }
    const std::int64_t blocks = pass.blocks(rows);
    for (std::int64_t first = 0; first < blocks; first += max_launch_blocks) {
      step.parameters[0] = first;
      step.launch.blocks = std::min(blocks - first, max_launch_blocks);
      steps_.push_back(step);
    }
  }

  std::string prelude_;
  std::vector<std::string> sources_;
  backend::Schedule schedule_;
  std::array<std::int64_t, 3> offsets_{};
  std::array<std::int64_t, 2> halves_{};  ///< In bytes.
  std::vector<Step> steps_;
};

}  // namespace

std::optional<backend::Schedule> schedule_task(const Driver& driver, const graph::TopKTask& task,
                                               const backend::TuningConfig& config) {
  return describe(task, plan_topk(task, driver.capabilities()), config);
}

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::TopKTask& task,
                                                  const backend::TuningConfig& config) {
  return std::make_unique<TopK>(driver, task, config);
}

}  // namespace treefold::gpu
