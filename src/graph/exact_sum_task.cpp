#include "graph/exact_sum_task.hpp"

#include "core/hash.hpp"
#include "core/memory.hpp"

namespace treefold::graph {

numerics::ExactTarget ExactSumSpec::target() const {
  if (!result) return {.kind = numerics::TF_TO_STATE};
  return numerics::exact_target(*result, divides, wraps());
}

std::vector<DType> ExactSumSpec::operand_types() const {
  std::vector types{reads_states ? DType::UInt32 : type};
  if (has_mask && !reads_states) types.push_back(DType::Bool);
  if (has_factor && !reads_states) types.push_back(type);
  types.push_back(result.value_or(DType::UInt32));
  return types;
}

ExactSumTask make_exact_sum_task(const ExactSumSpec& spec, const Dims& shape, AxisSet reduced,
                                 std::span<const TensorView> operands) {
  const Dims rows = reduced_shape(shape, reduced, /*keepdims=*/true);
  if (element_count(rows) == 0) return {spec, {}};
  const bool has_terms = element_count(shape) > 0;
  const Dims& domain = has_terms ? shape : rows;

  std::vector<TensorView> views;
  for (const TensorView& input : operands.first(operands.size() - 1)) {
    const TensorView unread = TensorView::contiguous(input.data, input.dtype, {});
    views.push_back((has_terms ? input : unread).broadcast_to(domain));
  }
  const auto distinct = [&](int input) {
    return distinct_elements(domain, views[input].byte_strides);
  };
  const int factor = static_cast<int>(views.size()) - 1;
  const int main = spec.has_factor && distinct(factor) > distinct(0) ? factor : 0;
  views.push_back(operands.back().broadcast_to(rows).broadcast_to(domain));

  ExactSumTask task{spec, make_layout(views, reduced, main, /*any_order=*/true)};
  if (!has_terms) task.layout.length = task.layout.reduced[0] = 0;
  return task;
}

std::int64_t ExactSumTask::most_pieces() const {
  const std::int64_t row_bytes = layout.length / 50 * size_of(spec.type) + (1 << 20) / layout.rows;
  return row_bytes / spec.format().state_bytes();
}

TaskInfo ExactSumTask::info() const {
  std::vector<OperandType> types;
  for (const DType type : spec.operand_types()) types.push_back({type});
  types.back().row_length = 1;
  TaskInfo info = layout_info(layout, types);
  info.kind = "exact sum";
  info.arithmetic = stable_hash({static_cast<int>(spec.type), spec.has_mask, spec.has_factor,
                                 spec.skips_nan, spec.reads_states, spec.divides},
                                0);
  info.inputs = static_cast<int>(types.size()) - 1;
  return info;
}

ExactSumTask ExactSumTask::with_operands(const Dims& shape, AxisSet reduced,
                                         std::span<const TensorView> operands) const {
  return make_exact_sum_task(spec, shape, reduced, operands);
}

}  // namespace treefold::graph
