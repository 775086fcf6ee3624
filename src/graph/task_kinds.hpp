// The list of the kinds of task. A back end does not compile until it handles each.
#pragma once

#include "core/fail.hpp"
#include "graph/attention_task.hpp"
#include "graph/exact_sum_task.hpp"
#include "graph/fold_task.hpp"
#include "graph/index_task.hpp"
#include "graph/matmul_task.hpp"
#include "graph/scan_task.hpp"
#include "graph/segment_task.hpp"
#include "graph/task.hpp"
#include "graph/topk_task.hpp"
#include "graph/two_way_task.hpp"

namespace treefold::graph {

template <typename Kind, typename... Others>
auto visit_among(const Task& task, const auto& visit) {
  const Kind* kind = task.as<Kind>();
  if constexpr (sizeof...(Others) > 0) {
    if (kind == nullptr) return visit_among<Others...>(task, visit);
  }
  ensure(kind != nullptr, "every kind of task is listed");
  return visit(*kind);
}

/// Calls `visit` with the task as its own type.
auto visit_kind(const Task& task, const auto& visit) {
  return visit_among<FoldTask, ScanTask, SegmentTask, TopKTask, MatmulTask, AttentionTask,
                     IndexTask, TwoWayTask, ExactSumTask>(task, visit);
}

}  // namespace treefold::graph
