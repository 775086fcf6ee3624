// Top-k in passes. Each turns spans of a row into sorted runs of at most k, until one run is left.
#include "backend/gpu/topk.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

#include "backend/gpu/prelude.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"
#include "numerics/types.hpp"

namespace treefold::gpu {
namespace {

constexpr std::string_view entries_source =
#include "embedded/backend/gpu/kernels/topk_entries.cl"
    ;
constexpr std::string_view select_source =
#include "embedded/backend/gpu/kernels/topk_select.cl"
    ;
constexpr std::string_view merge_source =
#include "embedded/backend/gpu/kernels/topk_merge.cl"
    ;

constexpr std::int64_t max_threads = 256;
constexpr std::int64_t max_sorted_entries = 2048;
constexpr std::int64_t max_ranked_length = 16;  ///< Up to here, comparing all pairs beats a sort.
constexpr std::int64_t max_launch_blocks = 1 << 30;

/// `count`, `run` and `span` are as in the kernels' `Parameters`.
struct Pass {
  std::int64_t count = 0;
  std::int64_t run = 1;
  std::int64_t span = 0;
  std::int64_t threads = 0;
  std::int64_t items = 0;  ///< Entries that a thread holds; 0 in a merge.
  bool filters = false;

  bool merges() const { return items == 0; }
  bool is_last() const { return count <= span; }
  std::int64_t out_count(std::int64_t k) const {
    return count / span * std::min(k, span) + std::min(k, count % span);
  }
};

/// A key and an index share 64 bits where both fit 32.
int entry_bytes(const plan::TopKTask& task) {
  const bool fits = task.layout.length <= std::numeric_limits<std::uint32_t>::max();
  return fits && size_of(task.type) <= 4 ? 8 : 16;
}

std::vector<Pass> plan_passes(const plan::TopKTask& task, const Capabilities& limits) {
  const std::int64_t bytes = entry_bytes(task);
  const std::int64_t most_threads = std::min<std::int64_t>(max_threads, limits.max_block_threads);
  const std::int64_t capacity =
      std::min(max_sorted_entries, floor_pow2(limits.max_shared_bytes / bytes - 1));
  // The entries that a thread holds. Other vendors have fewer registers, and slower compilers.
  const std::int64_t thread_bytes = limits.dialect == Dialect::Cuda ? 256 : 64;
  const std::int64_t k = ceil_pow2(task.k);

  const auto select = [&](std::int64_t count) {
    const std::int64_t all = ceil_pow2(count);
    Pass pass{.count = count};
    pass.threads =
        std::min(std::max<std::int64_t>({all / 8, std::min(2 * k, all / 2), 32}), most_threads);
    pass.filters = 2 * k <= pass.threads && all > 2 * pass.threads;
    pass.items = std::min({capacity / (pass.filters ? k : pass.threads), thread_bytes / bytes,
                           ceil_div(all, pass.threads)});
    pass.span = pass.threads * pass.items;
    return pass;
  };
  const auto merge = [&](std::int64_t count, std::int64_t run, std::int64_t runs) {
    return Pass{.count = count, .run = run, .span = run * runs, .threads = most_threads};
  };

  const std::int64_t length = task.layout.length;
  std::vector passes{length <= max_ranked_length ? merge(length, 1, length) : select(length)};
  while (!passes.back().is_last()) {
    // Selecting again forgets the order of the runs, which pays only if it drops most of them.
    const Pass again = select(passes.back().out_count(task.k));
    const std::int64_t run = std::min(task.k, passes.back().span);
    passes.push_back(again.is_last() || again.span >= 8 * k ? again : merge(again.count, run, 2));
  }
  return passes;
}

/// The bits of the greatest magnitude that is no NaN.
std::uint64_t greatest_float(DType type) {
  if (type == DType::Float8E4M3FN) return 0x7e;
  if (type == DType::Float8E5M2) return 0x7c;
  return is_float(type) ? numerics::highest_bits(type) : 0;
}

/// What every element of an operand is aligned to.
int element_alignment(const plan::Operand& operand) {
  std::int64_t bits = operand.alignment | operand.reduced_strides[0];
  for (const std::int64_t stride : operand.kept_strides) bits |= stride;
  return alignment_of(bits);
}

std::string kernel_source(const plan::TopKTask& task, const Pass& pass, bool is_first) {
  std::string text;
  const auto define = [&](std::string_view name, auto value) {
    text += fmt::format("#define TF_{} {:d}\n", name, value);
  };
  const std::vector<plan::Operand>& operands = task.layout.operands;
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
  define("IS_SIGNED", is_signed_integer(task.type));
  define("IS_BOOL", task.type == DType::Bool);
  define("LARGEST", task.largest);
  define("WIDE_ENTRIES", entry_bytes(task) == 16);
  define("IS_FIRST_PASS", is_first);
  define("IS_LAST_PASS", pass.is_last());
  define("THREADS", pass.threads);
  if (!pass.merges()) {
    define("ITEMS", pass.items);
    define("FILTERS", pass.filters);
    define("CAPACITY",
           pass.filters ? std::max(pass.threads, ceil_pow2(task.k) * pass.items) : pass.span);
  }

  const std::uint64_t infinity = greatest_float(task.value_type);
  const std::string value =
      task.value_type == task.type
          ? "(bits)"
          : fmt::format("tf_bits_f32(tf_cast_{}_f32((u8)(bits)))", kernel_type(task.type));
  return text + fmt::format(
                    "#define TF_GREATEST_FLOAT (Bits){:#x}\n#define TF_QUIET_NAN (Bits){:#x}\n"
                    "#define TF_VALUE(bits) {}\n{}{}",
                    greatest_float(task.type), infinity | infinity >> 1, value, entries_source,
                    pass.merges() ? merge_source : select_source);
}

std::vector<std::int64_t> make_parameters(const plan::TopKTask& task, const Pass& pass) {
  const plan::Layout& layout = task.layout;
  std::vector<std::int64_t> words{0,         layout.rows,           task.k, pass.count, pass.run,
                                  pass.span, pass.out_count(task.k)};
  for (const plan::Operand& operand : layout.operands) words.push_back(operand.reduced_strides[0]);
  words.insert(words.end(), layout.kept.begin(), layout.kept.end());
  for (const plan::Operand& operand : layout.operands) {
    words.insert(words.end(), operand.kept_strides.begin(), operand.kept_strides.end());
  }
  return words;
}

class TopK final : public backend::Executable {
 public:
  TopK(Driver& driver, const plan::TopKTask& task, const backend::Tactic& tactic)
      : prelude_(prelude(driver.info(), driver.capabilities())) {
    for (int i = 0; i < 3; ++i) offsets_[i] = task.layout.operands[i].offset;
    const std::vector<Pass> passes = plan_passes(task, driver.capabilities());
    schedule_ = {.strategy = {.shared = !passes[0].merges()}, .description = "topk"};
    for (std::size_t i = 0; i < passes.size(); ++i) add_pass(driver, task, passes[i], i);
    schedule_.launches = static_cast<int>(steps_.size());
    if (tactic.strategy.value_or(schedule_.strategy) != schedule_.strategy) {
      schedule_.notes.emplace_back("the strategy goes unused: topk has one schedule");
    }
  }

  backend::Schedule schedule() const override { return schedule_; }
  std::string source() const override { return prelude_ + sources_; }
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

  void add_pass(Driver& driver, const plan::TopKTask& task, const Pass& pass, std::size_t index) {
    const std::string source = kernel_source(task, pass, index == 0);
    sources_ += fmt::format("\n// ==== Pass {} ====\n\n{}", index + 1, source);
    schedule_.description += fmt::format(" {}={}", pass.merges() ? "merge" : "select", pass.span);

    const std::int64_t rows = task.layout.rows;
    Step step{.kernel = driver.compile(prelude_ + source, "topk"),
              .launch = {.threads = static_cast<int>(pass.threads),
                         .overlaps_previous = index > 0 && driver.capabilities().overlaps_launches},
              .parameters = make_parameters(task, pass),
              .half = index % 2};
    if (!pass.is_last()) {
      const std::int64_t bytes = element_count({rows, pass.out_count(task.k), entry_bytes(task)});
      halves_[step.half] = std::max(halves_[step.half], round_up(bytes, max_alignment));
    }
    const std::int64_t blocks = pass.merges() ? ceil_div(rows * pass.count, pass.threads)
                                              : rows * ceil_div(pass.count, pass.span);
    for (std::int64_t first = 0; first < blocks; first += max_launch_blocks) {
      step.parameters[0] = first;
      step.launch.blocks = std::min(blocks - first, max_launch_blocks);
      steps_.push_back(step);
    }
  }

  std::string prelude_;
  std::string sources_;
  backend::Schedule schedule_;
  std::array<std::int64_t, 3> offsets_{};
  std::array<std::int64_t, 2> halves_{};  ///< In bytes.
  std::vector<Step> steps_;
};

}  // namespace

std::unique_ptr<backend::Executable> compile_topk(Driver& driver, const plan::TopKTask& task,
                                                  const backend::Tactic& tactic) {
  return std::make_unique<TopK>(driver, task, tactic);
}

}  // namespace treefold::gpu
