#include "backend/cpu/segments/code.hpp"

#include <algorithm>
#include <limits>

#include "numerics/types.hpp"

namespace treefold::cpu::segments {
namespace {

using graph::Graph;
using graph::Scope;
using graph::Value;

constexpr std::int64_t any_length = std::numeric_limits<std::int64_t>::max();

/// From this many neighbouring columns, each gets a lane however long the segments are.
constexpr std::int64_t many_columns = 8;

struct TierShape {
  std::int64_t longest;
  bool along;
  std::int64_t rows;
  std::int64_t positions;
};

std::vector<TierShape> tier_shapes(const graph::Layout& layout) {
  const std::int64_t columns = layout.kind == graph::LayoutClass::Columns ? layout.kept.back() : 1;
  if (columns >= many_columns) {
    const std::int64_t rows = std::min(round_up(columns, packet), max_tile_rows);
    return {{16, false, max_tile_rows, 16}, {any_length, false, rows, floor_pow2(4096 / rows)}};
  }
  return {{7, false, max_batch_segments, 8},
          {32, true, max_batch_segments, 32},
          {max_batched_length, true, 32, max_batched_length},
          {any_length, true, columns, floor_pow2(8192 / columns)}};
}

/// Tile code takes a row's length for a constant, so this reads it from one more input.
Graph with_length_as_input(const Graph& source) {
  Graph graph;
  std::vector<Value> copies = graph.copy_inputs(source);
  const Value length = graph.input(DType::Int64, Scope::Row);
  for (Value value = 0; value < source.size(); ++value) {
    if (source[value].op == graph::Op::Length) copies[value] = length;
  }
  for (const Graph::Output& output : source.outputs()) {
    graph.output(graph.import(source, output.value, copies));
  }
  return graph;
}

/// A task of dense rows that are as long as any segment can be. It has at least two rows and two
/// positions, since tile code would load only one of a kind.
graph::FoldTask dense_task(const graph::SegmentTask& task, const Graph& graph) {
  const Dims shape{2, std::max<std::int64_t>(task.layout.length, 2)};
  std::vector<TensorView> operands;
  for (int i = 0; i < graph.operand_count(); ++i) {
    const bool per_row = graph.operand_scope(i) == Scope::Row;
    operands.push_back(
        TensorView::contiguous(nullptr, graph.operand_type(i), per_row ? Dims{2, 1} : shape));
    operands[i].byte_swapped = i < task.inputs() && task.layout.operands[i].byte_swapped;
  }
  return graph::make_fold_task(graph, shape, AxisSet().set(1), operands);
}

/// Whether the graph's one fold is the sum of an input that kernels can read where it lies.
bool is_plain_sum(const graph::SegmentTask& task, const Graph& graph) {
  const std::vector<Value> folds = graph.folds();
  const graph::Node& fold = graph[folds[0]];
  const graph::Node& leaf = graph[fold.args[0]];
  const Value source = leaf.op == graph::Op::Cast ? leaf.args[0] : fold.args[0];
  const DType type = graph.operand_type(0);
  const graph::Operand& input = task.layout.operands[0];
  return folds.size() == 1 && fold.combiner() == graph::Combiner::Add &&
         source == graph.inputs()[0] && fold.type == numerics::working_type(type) &&
         input.reduced_strides[0] == size_of(type) && !input.byte_swapped;
}

}  // namespace

Code compile_code(const graph::SegmentTask& task, const Graph& graph, const InstructionSet& isa) {
  const graph::FoldTask dense = dense_task(task, with_length_as_input(graph));
  Code code;
  if (is_plain_sum(task, graph)) code.sum = sum_kernel(isa, graph.operand_type(0));
  for (const TierShape& shape : tier_shapes(task.layout)) {
    Tiling tiling;
    tiling.along = shape.along;
    tiling.rows = tiling.period = shape.rows;
    tiling.positions = shape.positions;
    tiling.piece = std::min(shape.longest, dense.layout.length);
    code.tiers.push_back(
        {shape.longest, compile_tile_code(dense, std::move(tiling), isa), code.scratch_bytes});
    code.scratch_bytes += code.tiers.back().code.scratch_bytes;
  }
  return code;
}

}  // namespace treefold::cpu::segments
