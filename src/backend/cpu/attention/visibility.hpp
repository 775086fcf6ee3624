// Which keys each query sees. A mask is surveyed once, before the products, and the span of each of
// its distinct rows is kept in the workspace. Only rows with holes or a bias are read again, so a
// mask of causality and padding costs almost nothing more.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/attention/setup.hpp"

namespace treefold::cpu::attention {

struct Query {
  std::int64_t batch = 0;
  std::int64_t head = 0;
  std::int64_t index = 0;
  KeySpan keys{};

  /// Whether it might not see all of `range`.
  bool may_hide(Range range) const {
    return keys.has_holes || keys.first > range.first || keys.end < range.end();
  }
};

/// The spans that `Run::mask_spans` must have room for.
std::int64_t distinct_mask_rows(const graph::AttentionTask& task);

/// Fills in `run.mask_spans`.
void survey_mask(const Run& run);

/// With the span that the mask and causality leave it. An empty span is from 0 to 0.
Query find_query(const Run& run, std::int64_t batch, std::int64_t head, std::int64_t index);

/// Describes a query's products with at most `Matrix::longest` keys. `bias` is room for as many.
ScoreRow score_row(const Run& run, const Query& query, Range keys, std::byte* products,
                   std::byte* bias);

}  // namespace treefold::cpu::attention
