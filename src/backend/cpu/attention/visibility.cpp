#include "backend/cpu/attention/visibility.hpp"

#include <algorithm>
#include <array>
#include <memory>

#include "backend/cpu/platform/pool.hpp"

namespace treefold::cpu::attention {
namespace {

/// A thread surveys at least this many entries at a time.
constexpr std::int64_t entries_per_piece = 1 << 16;

/// The lengths of a mask before it was broadcast.
struct MaskShape {
  explicit MaskShape(const graph::AttentionTask& task)
      : batch(distinct(task.batch, task[Role::Mask]->batch_stride)),
        heads(distinct(task.heads(), task[Role::Mask]->head_stride)),
        queries(distinct(task.queries, task[Role::Mask]->row_stride)) {}

  static std::int64_t distinct(std::int64_t length, std::int64_t stride) {
    return stride == 0 ? std::min<std::int64_t>(length, 1) : length;
  }

  std::int64_t rows() const { return batch * heads * queries; }
  std::int64_t row_of(const Query& query) const {
    return (query.batch % batch * heads + query.head % heads) * queries + query.index % queries;
  }
  Query query_of(std::int64_t row) const {
    return {row / queries / heads, row / queries % heads, row % queries};
  }

  std::int64_t batch;
  std::int64_t heads;
  std::int64_t queries;
};

/// A piece of a row of the mask.
struct alignas(cache_line) MaskEntries {
  std::array<std::byte, Matrix::longest * sizeof(double)> bytes;
};

Matrix mask_row(const Run& run, const Query& query) {
  return run.matrix(Role::Mask, query.batch, query.head).from(query.index);
}

void read_bias(const Run& run, const Query& query, Range keys, std::byte* bias) {
  MaskEntries entries;
  mask_row(run, query).from(0, keys.first).read_row(entries.bytes.data(), keys.count);
  run.setup.rows.to_bias(bias, entries.bytes.data(), keys.count, run.setup.task[Role::Mask]->type);
}

KeySpan survey_row(const Run& run, const Query& query) {
  const graph::AttentionTask& task = run.setup.task;
  const Matrix row = mask_row(run, query);
  MaskEntries entries;
  KeySpan span;
  for (std::int64_t first = 0; first < task.keys; first += Matrix::longest) {
    const Range keys{first, std::min(Matrix::longest, task.keys - first)};
    const Matrix piece = row.from(0, first);
    if (!row.has_dense_rows()) piece.read_row(entries.bytes.data(), keys.count);
    run.setup.rows.extend(span, row.has_dense_rows() ? piece.data : entries.bytes.data(), keys,
                          task[Role::Mask]->type);
  }
  return span;
}

}  // namespace

std::int64_t distinct_mask_rows(const graph::AttentionTask& task) {
  return task[Role::Mask] ? MaskShape(task).rows() : 0;
}

void survey_mask(const Run& run) {
  const graph::AttentionTask& task = run.setup.task;
  if (!task[Role::Mask]) return;
  const MaskShape shape(task);
  const std::int64_t pieces = ceil_div(shape.rows(), ceil_div(entries_per_piece, task.keys + 1));
  parallel_for(pieces, run.setup.tiling.threads, [&](std::int64_t piece) {
    const Range rows = part_of(shape.rows(), pieces, piece);
    for (std::int64_t row = rows.first; row < rows.end(); ++row) {
      std::construct_at(run.mask_spans + row, survey_row(run, shape.query_of(row)));
    }
  });
}

Query find_query(const Run& run, std::int64_t batch, std::int64_t head, std::int64_t index) {
  const graph::AttentionTask& task = run.setup.task;
  Query query{batch, head, index, {.end = task.keys}};
  if (task[Role::Mask]) query.keys = run.mask_spans[MaskShape(task).row_of(query)];
  if (task.causal) query.keys.end = std::min(query.keys.end, index + 1 + task.keys - task.queries);
  if (query.keys.empty()) query.keys = {};
  return query;
}

ScoreRow score_row(const Run& run, const Query& query, Range keys, std::byte* products,
                   std::byte* bias) {
  const std::int64_t first = std::clamp<std::int64_t>(query.keys.first - keys.first, 0, keys.count);
  const std::int64_t end = std::clamp(query.keys.end - keys.first, first, keys.count);
  const bool needs_mask = (query.keys.has_holes || query.keys.has_bias) && first < end;
  if (needs_mask) read_bias(run, query, keys, bias);
  return {.products = products,
          .count = keys.count,
          .visible = {first, end - first},
          .bias = needs_mask ? bias : nullptr,
          .factor = run.setup.score_factor,
          .narrowed_to = run.setup.task.type()};
}

}  // namespace treefold::cpu::attention
