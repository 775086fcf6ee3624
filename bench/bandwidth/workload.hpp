#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "treefold/options.hpp"

namespace bench {

/// A reduction of a dense tensor.
struct Workload {
  treefold::Reduction op;
  treefold::TensorSpec input;
  treefold::Dims axes;

  /// "sum float32 [16384, 8192] over [1]".
  std::string name() const;
};

/// The lengths left when neighbouring axes are merged if both are reduced or both kept. Reduced
/// and kept axes then alternate.
struct MergedShape {
  treefold::Dims lengths;
  bool first_is_reduced = false;
};

MergedShape merge_axes(const Workload& workload);

/// The float sums and means of a workload file whose inputs have `min_bytes` or more.
std::vector<Workload> read_float_sums(const std::string& path, bool gpu_shapes,
                                      std::int64_t min_bytes);

}  // namespace bench
