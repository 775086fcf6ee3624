// An op is a row of a table. Everything else that concerns it, such as its checks, its function in
// programs and its flags in the command, derives from that row.
//
// The rows are grouped by family, each in one file with its formulas.
#pragma once

#include <span>
#include <vector>

#include "graph/fold_task.hpp"
#include "graph/task.hpp"
#include "ops/decomposer.hpp"
#include "treefold/tables.hpp"

namespace treefold::ops {

struct Call;
struct GradientRule;

/// How to run an op that is no graph of maps and folds, and so has a kind of task of its own.
struct OwnKernel {
  /// Checks the tensors' types and shapes, and fills in the call's domain, inputs and results.
  void (*check)(Call& call, const TensorView& x, const ReduceOptions& options) = nullptr;

  /// `results` are the views to write.
  graph::Task (*make_task)(const Call& call, std::span<const TensorView> results,
                           const ReduceOptions& options) = nullptr;
};

/// It has either a decomposition or a kernel of its own.
struct OpRow {
  OpInfo info;
  /// Writes the op as maps and folds, and gives its results in their final types.
  Terms (*decompose)(Decomposer& op) = nullptr;
  const GradientRule* gradient = nullptr;  ///< See ops/gradient_rule.hpp. Null if it has none.
  OwnKernel kernel{};
};

const OpRow& row_of(Reduction op);

/// Whether the op has a decomposition, and so can be fused, and computed from pieces of its input.
inline bool is_decomposed(Reduction op) { return row_of(op).decompose != nullptr; }

/// Whether the op's result has the input's shape, as that of softmax has.
inline bool keeps_shape(Reduction op) { return op_info(op).result_shape == ResultShape::OfInput; }

std::vector<OpRow> sum_ops();
std::vector<OpRow> statistics_ops();
std::vector<OpRow> extremum_ops();
std::vector<OpRow> softmax_ops();
std::vector<OpRow> norm_layer_ops();
std::vector<OpRow> scan_ops();
std::vector<OpRow> selection_ops();
std::vector<OpRow> product_ops();
std::vector<OpRow> attention_ops();

}  // namespace treefold::ops
