#include "backend/cpu/regrouping.hpp"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "backend/cpu/cuts.hpp"
#include "backend/cpu/executable.hpp"
#include "core/memory.hpp"
#include "plan/stages.hpp"

namespace treefold::cpu {
namespace {

using backend::Executable;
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

struct Regrouping {
  plan::Task subtrees;  ///< From the inputs to one array in the workspace for each state field.
  plan::Task rest;      ///< From the inputs and those arrays to the outputs.
  std::vector<std::int64_t> array_offsets;
  std::int64_t array_bytes = 0;  ///< Of all the arrays.
};

Regrouping make_stages(const plan::Task& task, Cut cut) {
  const auto& [graph, layout] = task;
  const std::vector<DType> fields = plan::state_types(graph, 1);
  const std::int64_t subtrees = layout.length / cut.subtree;
  Regrouping regrouping;
  for (const DType field : fields) {
    regrouping.array_offsets.push_back(regrouping.array_bytes);
    regrouping.array_bytes += round_up(layout.rows * subtrees * size_of(field), max_alignment);
  }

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

class RegroupedExecutable final : public Executable {
 public:
  RegroupedExecutable(const Regrouping& regrouping, std::unique_ptr<Executable> subtrees,
                      std::unique_ptr<Executable> rest)
      : subtrees_(std::move(subtrees)),
        rest_(std::move(rest)),
        input_count_(regrouping.subtrees.graph.inputs().size()),
        array_offsets_(regrouping.array_offsets),
        array_bytes_(regrouping.array_bytes) {}

  backend::Schedule schedule() const override {
    backend::Schedule whole = subtrees_->schedule();
    whole.description.insert(0, "regrouped-");
    return whole;
  }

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
  std::unique_ptr<Executable> subtrees_;
  std::unique_ptr<Executable> rest_;
  std::size_t input_count_;
  std::vector<std::int64_t> array_offsets_;
  std::int64_t array_bytes_;
};

/// Takes a task's rows a slice at a time, so that one workspace serves them all.
class SlicedExecutable final : public Executable {
 public:
  struct Slices {
    std::unique_ptr<Executable> executable;
    std::int64_t length;  ///< Of each, along the sliced axis.
    std::int64_t count;
  };

  SlicedExecutable(const plan::Layout& layout, int axis, std::vector<Slices> slices)
      : slices_(std::move(slices)) {
    for (const plan::Operand& operand : layout.operands) {
      strides_.push_back(operand.kept_strides[axis]);
    }
  }

  backend::Schedule schedule() const override {
    backend::Schedule whole = slices_.front().executable->schedule();
    whole.description.insert(0, "sliced-");
    return whole;
  }

  std::string source() const override { return slices_.front().executable->source(); }

  std::size_t workspace_bytes() const override {
    return std::max(slices_.front().executable->workspace_bytes(),
                    slices_.back().executable->workspace_bytes());
  }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    std::vector<void*> pointers(operands.begin(), operands.end());
    for (const auto& [executable, length, count] : slices_) {
      for (std::int64_t slice = 0; slice < count; ++slice) {
        executable->run(pointers, workspace, stream);
        for (std::size_t i = 0; i < pointers.size(); ++i) {
          pointers[i] = advance(pointers[i], length * strides_[i]);
        }
      }
    }
  }

 private:
  std::vector<Slices> slices_;  ///< The usual ones, and then perhaps a shorter one.
  std::vector<std::int64_t> strides_;
};

/// Each function keeps the arrays of states within `budget` bytes, and gives null if it cannot.
class Regrouper {
 public:
  Regrouper(const backend::Tactic& tactic, const InstructionSet& isa)
      : tactic_(tactic), isa_(isa) {}

  std::unique_ptr<Executable> compile(const plan::Task& task, std::int64_t budget) const {
    const auto& [graph, layout] = task;
    if (layout.kept.size() + layout.reduced.size() >= max_rank) return nullptr;
    std::int64_t state_bytes = 0;
    for (const DType field : plan::state_types(graph, 1)) state_bytes += size_of(field);
    const std::int64_t elements = layout.rows * layout.length;
    // Merging a state costs far more than folding an element, and so does transposing one.
    const int cost = layout.kind == plan::LayoutClass::Transposed ? 2 : 8;
    const std::int64_t worthwhile =
        std::max<std::int64_t>(8, cost * state_bytes / size_of(graph.operand_type(layout.main)));
    const std::int64_t affordable = ceil_div(elements * state_bytes, budget);
    if (const auto cut = cut_for_memory(task, std::max(worthwhile, affordable))) {
      const Regrouping stages = make_stages(task, *cut);
      return join(stages, make_executable(stages.subtrees, tactic_, isa_));
    }

    const auto cut = cut_for_memory(task, worthwhile);
    if (!cut) return nullptr;
    const std::int64_t parts = ceil_div(affordable, cut->subtree);
    if (auto sliced = slice(task, parts, budget)) return sliced;

    // Where there are too few rows to slice, long subtrees take their place.
    const Cut outer = longest_cut(task, layout.length / (2 * parts));
    if (outer.subtree < 8 * affordable) return nullptr;
    const Regrouping stages = make_stages(task, outer);
    auto subtrees = compile(stages.subtrees, budget - stages.array_bytes);
    return subtrees ? join(stages, std::move(subtrees)) : nullptr;
  }

 private:
  std::unique_ptr<Executable> join(const Regrouping& stages,
                                   std::unique_ptr<Executable> subtrees) const {
    return std::make_unique<RegroupedExecutable>(
        stages, std::move(subtrees),
        make_executable(stages.rest, {.threads = tactic_.threads}, isa_));
  }

  /// Cuts the outermost kept axis into `parts`, or as near as it can.
  std::unique_ptr<Executable> slice(const plan::Task& task, std::int64_t parts,
                                    std::int64_t budget) const {
    const plan::Layout& layout = task.layout;
    int axis = 0;
    while (layout.kept[axis] == 1 && axis + 1 < layout.kept.size()) ++axis;
    const std::int64_t whole = layout.kept[axis];
    const std::int64_t usual = std::max<std::int64_t>(whole / parts, 1);
    if (whole == 1 || usual * layout.operands[layout.main].kept_strides[axis] < long_span) {
      return nullptr;
    }
    std::vector<SlicedExecutable::Slices> slices;
    for (const auto& [length, count] : {std::pair(usual, whole / usual), {whole % usual, 1}}) {
      if (length == 0) continue;
      plan::Task part = task;
      part.layout.kept[axis] = length;
      part.layout.rows = element_count(part.layout.kept);
      slices.push_back({compile(part, budget), length, count});
      if (!slices.back().executable) return nullptr;
    }
    return std::make_unique<SlicedExecutable>(layout, axis, std::move(slices));
  }

  const backend::Tactic& tactic_;
  const InstructionSet& isa_;
};

}  // namespace

std::unique_ptr<Executable> regroup(const plan::Task& task, const backend::Tactic& tactic,
                                    const InstructionSet& isa) {
  const auto& [graph, layout] = task;
  if (layout.reduced.size() == 1 || tactic.strategy || graph.rounds() != 1 ||
      graph.has_element_output() || !has_movable_positions(graph) ||
      layout.length != element_count(layout.reduced)) {
    return nullptr;
  }
  const std::int64_t bytes = plan::bytes_moved(task);
  // The order of reading hardly matters to an input that fits a cache, unless it is transposed.
  if (layout.kind != plan::LayoutClass::Transposed && bytes < 512 << 10) return nullptr;
  return Regrouper(tactic, isa).compile(task, bytes / 64 + (640 << 10));
}

}  // namespace treefold::cpu
