#include "backend/cpu/staging.hpp"

#include <utility>
#include <vector>

#include "backend/cpu/executable.hpp"
#include "backend/cpu/patches.hpp"
#include "backend/cpu/sequences.hpp"

namespace treefold::cpu {
namespace {

/// From the arrays to the outputs. It takes the task's inputs too, and ignores them.
graph::FoldTask copying_stage(const graph::FoldTask& task, std::span<const DType> types) {
  const auto& [graph, layout] = task;
  graph::Graph copy;
  std::vector<TensorView> views;
  for (const graph::Value input : graph.inputs()) {
    copy.input(graph[input].type);
    views.push_back({.dtype = graph[input].type});
  }
  for (const DType type : types) {
    copy.output(copy.input(type), graph::Scope::Element);
    views.push_back(TensorView::contiguous(nullptr, type, layout.kept));
  }
  const auto results = std::span(layout.operands).last(types.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    views.push_back(
        {.dtype = types[i], .shape = layout.kept, .byte_strides = results[i].kept_strides});
  }
  graph::FoldTask stage = graph::make_fold_task(copy, layout.kept, {}, views);
  const auto targets = std::span(stage.layout.operands).last(types.size());
  for (std::size_t i = 0; i < types.size(); ++i) targets[i].offset += results[i].offset;
  return stage;
}

}  // namespace

std::unique_ptr<backend::Executable> stage_results(const graph::FoldTask& task,
                                                   const backend::TuningConfig& config,
                                                   const InstructionSet& isa) {
  const auto& [graph, layout] = task;
  if (config.strategy || graph.has_element_output() || layout.length < chunk ||
      !has_scattered_results(task, isa)) {
    return nullptr;
  }
  graph::FoldTask ordered = task;
  std::vector<DType> types;
  for (auto i = static_cast<int>(graph.inputs().size()); i < graph.operand_count(); ++i) {
    const DType type = types.emplace_back(graph.operand_type(i));
    ordered.layout.operands[i].offset = 0;
    ordered.layout.operands[i].kept_strides =
        TensorView::contiguous(nullptr, type, layout.kept).byte_strides;
  }
  Arrays arrays(types, layout.rows);
  auto first = make_executable(ordered, config, isa);
  if (arrays.bytes + static_cast<std::int64_t>(first->workspace_bytes()) > workspace_budget(task)) {
    return nullptr;
  }
  return in_two_stages(
      task, "staged-", std::move(first), std::move(arrays),
      make_executable(copying_stage(task, types), {.threads = config.threads}, isa));
}

}  // namespace treefold::cpu
