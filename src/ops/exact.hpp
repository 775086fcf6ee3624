// `exact=True`, which gives `sum`, `dot` and `mean` a kernel of their own. Their decompositions
// still check the call and give the type of its result.
#pragma once

#include "graph/exact_sum_task.hpp"
#include "ops/call.hpp"

namespace treefold::ops {

/// What a checked call with `exact` asks for.
inline graph::ExactSumSpec exact_spec(const Call& call, const ReduceOptions& options) {
  const DType type = call.inputs[0].dtype;
  return {.type = type,
          .has_mask = options.where.has_value(),
          .has_factor = options.other.has_value(),
          .skips_nan = options.skip_nan && is_float(type),
          .result = call.results[0].dtype,
          .divides = call.op == Reduction::Mean};
}

}  // namespace treefold::ops
