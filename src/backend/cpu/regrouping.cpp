#include "backend/cpu/regrouping.hpp"

#include <algorithm>

#include "backend/cpu/executable.hpp"
#include "core/memory.hpp"
#include "plan/stages.hpp"

namespace treefold::cpu {
namespace {

using plan::Graph;
using plan::Op;
using plan::Value;

/// Whether positions serve only as the indices of arg-extrema, which can be offset afterwards.
bool has_movable_positions(const Graph& graph) {
  const auto is_position = [&](Value value) {
    return value != plan::no_value && graph[value].op == Op::Position;
  };
  for (Value value = 0; value < graph.size(); ++value) {
    const plan::Node& node = graph[value];
    const bool is_arg_fold = node.op == Op::Fold && is_arg(node.combiner());
    if (is_arg_fold ? is_position(node.args[0]) : std::ranges::any_of(node.args, is_position)) {
      return false;
    }
  }
  return true;
}

/// Merges the subtrees' states and finishes. Their indices count from each subtree's start.
Graph rest_of(const Graph& graph, std::int64_t length, std::int64_t subtree) {
  const Graph stage = plan::merge_and_finish_stage(graph, length);
  Graph rest;
  std::vector<Value> copies(stage.size(), plan::no_value);
  for (const Value input : stage.inputs()) {
    copies[input] = rest.input(stage[input].type, stage[input].scope);
  }
  std::size_t field = graph.inputs().size();
  for (const Value fold : graph.folds()) {
    const plan::Node& node = graph[fold];
    if (is_arg(node.combiner()) && graph[node.args[1]].op == Op::Position) {
      Value& index = copies[stage.inputs()[field + 1]];
      const Value position = rest.position();
      const Value start = rest.map(Op::Mul, position, rest.constant_bits(DType::Int64, subtree));
      index = rest.map(Op::Add, index, start);
    }
    field += numerics::field_count(node.combiner());
  }
  for (const Graph::Output& output : stage.outputs()) {
    rest.output(rest.import(stage, output.value, copies));
  }
  return rest;
}

/// A subtree is `length` indices of reduced axis `axis`, with all of the axes after it.
struct Cut {
  int axis;
  std::int64_t length;
  std::int64_t subtree;
};

Cut longest_cut(const Graph& graph, const plan::Layout& layout) {
  const bool any_length = std::ranges::all_of(graph.folds(), [&](Value fold) {
    return is_arg(graph[fold].combiner()) || is_orderless(graph[fold].combiner(), graph[fold].type);
  });
  const int dense = densest_axis(layout.operands[layout.main].reduced_strides);
  Cut cut{layout.reduced.size() - 1, 1, 1};
  for (;; --cut.axis) {
    const std::int64_t whole = layout.reduced[cut.axis];
    cut.length = any_length ? whole : whole & -whole;
    cut.subtree *= cut.length;
    if (cut.length < whole || cut.axis <= dense + 1) return cut;
  }
}

/// An operand over the kept axes, then the reduced ones with the cut one made two.
TensorView view_of(const plan::Task& task, int index, Cut cut) {
  const plan::Layout& layout = task.layout;
  const plan::Operand& operand = layout.operands[index];
  TensorView view{.dtype = task.graph.operand_type(index),
                  .shape = layout.kept,
                  .byte_strides = operand.kept_strides,
                  .byte_swapped = operand.byte_swapped};
  if (task.graph.operand_scope(index) == plan::Scope::Row) return view;
  for (int axis = 0; axis < layout.reduced.size(); ++axis) {
    const std::int64_t inner = axis == cut.axis ? cut.length : 1;
    view.shape.push_back(layout.reduced[axis] / inner);
    view.byte_strides.push_back(operand.reduced_strides[axis] * inner);
    if (axis != cut.axis) continue;
    view.shape.push_back(inner);
    view.byte_strides.push_back(operand.reduced_strides[axis]);
  }
  return view;
}

/// Reduces the axes from `first_reduced` on. Views are padded with last axes of length 1.
plan::Task make_stage(const Graph& graph, const Dims& shape, int first_reduced,
                      std::vector<TensorView> views) {
  for (TensorView& view : views) {
    while (view.rank() < shape.size()) {
      view.shape.push_back(1);
      view.byte_strides.push_back(0);
    }
  }
  return plan::make_task(graph, shape, every_axis(shape.size()) & ~every_axis(first_reduced),
                         views);
}

Dims first_of(const Dims& dims, int count) { return Dims(std::span(dims.begin(), count)); }

class RegroupedExecutable final : public backend::Executable {
 public:
  RegroupedExecutable(const Regrouping& regrouping, const backend::Tactic& tactic,
                      const InstructionSet& isa)
      : subtrees_(make_executable(regrouping.subtrees, tactic, isa)),
        rest_(make_executable(regrouping.rest, {.threads = tactic.threads}, isa)),
        input_count_(regrouping.subtrees.graph.inputs().size()),
        array_offsets_(regrouping.array_offsets),
        array_bytes_(regrouping.array_bytes) {}

  backend::Schedule schedule() const override { return regrouped_schedule(subtrees_->schedule()); }
  std::string source() const override { return subtrees_->source() + rest_->source(); }

  std::size_t workspace_bytes() const override {
    return array_bytes_ + std::max(subtrees_->workspace_bytes(), rest_->workspace_bytes());
  }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    const auto outputs = operands.subspan(input_count_);
    std::vector<void*> pointers(operands.begin(), outputs.begin());
    for (const std::int64_t offset : array_offsets_) pointers.push_back(advance(workspace, offset));
    subtrees_->run(pointers, advance(workspace, array_bytes_), stream);
    pointers.insert(pointers.end(), outputs.begin(), outputs.end());
    rest_->run(pointers, advance(workspace, array_bytes_), stream);
  }

 private:
  std::unique_ptr<backend::Executable> subtrees_;
  std::unique_ptr<backend::Executable> rest_;
  std::size_t input_count_;
  std::vector<std::int64_t> array_offsets_;
  std::int64_t array_bytes_;
};

}  // namespace

std::optional<Regrouping> regroup(const plan::Task& task, const backend::Tactic& tactic) {
  const auto& [graph, layout] = task;
  if (layout.kind != plan::LayoutClass::Transposed || tactic.strategy || graph.rounds() != 1 ||
      graph.has_element_output() || !has_movable_positions(graph) ||
      layout.length != element_count(layout.reduced) ||
      layout.kept.size() + layout.reduced.size() >= max_rank) {
    return std::nullopt;
  }
  const Cut cut = longest_cut(graph, layout);
  const std::vector<DType> fields = plan::state_types(graph, 1);
  const std::int64_t subtrees = layout.length / cut.subtree;
  Regrouping regrouping;
  for (const DType field : fields) {
    regrouping.array_offsets.push_back(regrouping.array_bytes);
    regrouping.array_bytes += round_up(layout.rows * subtrees * size_of(field), max_alignment);
  }
  const std::int64_t affordable = plan::bytes_moved(task) / 64 + (640 << 10);
  if (cut.subtree < chunk || regrouping.array_bytes > affordable) return std::nullopt;

  const auto inputs = static_cast<int>(graph.inputs().size());
  const Dims shape = view_of(task, layout.main, cut).shape;
  const int outer_rank = layout.kept.size() + cut.axis + 1;
  Dims rest_shape = layout.kept;
  rest_shape.push_back(subtrees);
  std::vector<TensorView> first;
  std::vector<TensorView> second;
  for (int i = 0; i < inputs; ++i) {
    const TensorView& view = first.emplace_back(view_of(task, i, cut));
    const bool per_row = graph.operand_scope(i) == plan::Scope::Row;
    second.push_back(per_row ? view : TensorView{.dtype = view.dtype});
  }
  for (const DType field : fields) {
    first.push_back(TensorView::contiguous(nullptr, field, first_of(shape, outer_rank)));
    second.push_back(TensorView::contiguous(nullptr, field, rest_shape));
  }
  for (int i = inputs; i < graph.operand_count(); ++i) second.push_back(view_of(task, i, cut));

  regrouping.subtrees =
      make_stage(plan::fold_stage(graph, 1, 0, layout.length), shape, outer_rank, first);
  regrouping.rest = make_stage(rest_of(graph, layout.length, cut.subtree), rest_shape,
                               layout.kept.size(), second);
  for (int i = 0; i < graph.operand_count(); ++i) {
    const std::int64_t offset = layout.operands[i].offset;
    if (i < inputs) regrouping.subtrees.layout.operands[i].offset += offset;
    regrouping.rest.layout.operands[i < inputs ? i : i + fields.size()].offset += offset;
  }
  return regrouping;
}

backend::Schedule regrouped_schedule(backend::Schedule subtrees) {
  subtrees.description = "regrouped-" + subtrees.description;
  return subtrees;
}

std::unique_ptr<backend::Executable> make_executable(const Regrouping& regrouping,
                                                     const backend::Tactic& tactic,
                                                     const InstructionSet& isa) {
  return std::make_unique<RegroupedExecutable>(regrouping, tactic, isa);
}

}  // namespace treefold::cpu
