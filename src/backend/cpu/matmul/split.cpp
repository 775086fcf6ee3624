#include "backend/cpu/matmul/split.hpp"

#include "core/integers.hpp"

namespace treefold::cpu {
namespace {

Dims with_first(std::int64_t first, const Dims& rest) {
  Dims all{first};
  for (const std::int64_t each : rest) all.push_back(each);
  return all;
}

/// Makes each row a matrix of its own.
void move_rows_to_batch(graph::MatrixOperand& operand) {
  operand.batch_strides.push_back(operand.row_stride);
  operand.row_stride = 0;
}

}  // namespace

SplitProduct split_product(const graph::MatmulTask& task, std::int64_t terms) {
  const std::int64_t splits = ceil_div(task.k, terms);
  const std::int64_t size = size_of(task.accumulator);
  graph::MatrixOperand sums{.type = task.accumulator,
                            .batch_strides = task.batch,
                            .row_stride = task.n * size,
                            .column_stride = size};
  std::int64_t split_bytes = task.m * sums.row_stride;
  for (int axis = task.batch.size() - 1; axis >= 0; split_bytes *= task.batch[axis--]) {
    sums.batch_strides[axis] = split_bytes;
  }

  graph::MatmulTask parts = task;
  parts.batch = with_first(splits, task.batch);
  parts.k = terms;
  parts.a.batch_strides = with_first(terms * task.a.column_stride, task.a.batch_strides);
  parts.b.batch_strides = with_first(terms * task.b.row_stride, task.b.batch_strides);
  parts.bias.reset();
  parts.result = sums;
  parts.result.batch_strides = with_first(split_bytes, sums.batch_strides);

  graph::MatmulTask join = task;
  join.step = graph::MatmulStep::Fma;
  join.block = join.m = 1;
  join.k = splits;
  join.batch.push_back(task.m);
  join.a = {.type = task.accumulator, .batch_strides = Dims::filled(join.batch.size(), 0)};
  join.b = sums;
  move_rows_to_batch(join.b);
  join.b.row_stride = split_bytes;
  move_rows_to_batch(join.result);
  if (join.bias) move_rows_to_batch(*join.bias);
  return {parts, join, splits * split_bytes};
}

}  // namespace treefold::cpu
