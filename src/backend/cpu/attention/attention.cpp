// Attention on the CPU. docs/internals/cpu.md gives an overview of this folder.
#include "backend/cpu/attention/attention.hpp"

#include <fmt/core.h>

#include "backend/cpu/attention/passes.hpp"
#include "backend/cpu/attention/visibility.hpp"
#include "core/float_environment.hpp"

namespace treefold::cpu {
namespace attention {
namespace {

using graph::AttentionPass;

class AttentionExecutable final : public backend::Executable {
 public:
  AttentionExecutable(const graph::AttentionTask& task, const backend::TuningConfig& config,
                      const InstructionSet& isa)
      : setup_(task, choose_tiling(task, config), isa), roles_(task.roles()) {}

  backend::Schedule schedule() const override {
    const bool shared = setup_.task.pass == AttentionPass::Backward && !setup_.tiling.is_one_pass;
    return {.strategy = {.use_planes = true, .shared = shared},
            .description = to_string(setup_.tiling, setup_.task.pass)};
  }

  std::string source() const override {
    return fmt::format(
        "for each tile of queries:\n  for each block of keys that it sees:\n"
        "    multiply, in {0} steps\n    weigh\n    multiply and add, in {0} steps\n",
        setup_.task.is_narrow() ? "group" : "fma");
  }

  std::size_t workspace_bytes() const override {
    return distinct_mask_rows(setup_.task) * sizeof(KeySpan);
  }

  void run(std::span<void* const> operands, void* workspace, Stream /*stream*/) const override {
    const DefaultFloatEnvironment environment;
    Run run{.setup = setup_, .mask_spans = static_cast<KeySpan*>(workspace)};
    for (std::size_t i = 0; i < roles_.size(); ++i) {
      run.data[static_cast<int>(roles_[i])] = operands[i];
    }
    survey_mask(run);
    switch (setup_.task.pass) {
      case AttentionPass::Forward: return run_forward(run);
      case AttentionPass::Backward: return run_backward(run);
      case AttentionPass::MaskBackward: return run_mask_backward(run);
    }
  }

 private:
  Setup setup_;
  std::vector<Role> roles_;
};

}  // namespace
}  // namespace attention

std::unique_ptr<backend::Executable> executable_for(const graph::AttentionTask& task,
                                                    const backend::TuningConfig& config,
                                                    const InstructionSet& isa) {
  return std::make_unique<attention::AttentionExecutable>(task, config, isa);
}

}  // namespace treefold::cpu
