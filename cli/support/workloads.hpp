#pragma once

#include <string>
#include <vector>

#include "treefold/options.hpp"

namespace treefold::cli {

/// A call whose tensors need have no data.
struct Workload {
  Reduction op = Reduction::Sum;
  TensorView input;
  ReduceOptions options;

  /// "sum float32 [4, 8] over [1]".
  std::string name() const;
};

/// One call on dense tensors for each line of JSON in `text`; docs/tuning.md lists the fields. Each
/// starts from `options`. Throws, naming the line, if any call is wrong.
std::vector<Workload> parse_workloads(const std::string& text, const std::string& file_name,
                                      const ReduceOptions& options);

}  // namespace treefold::cli
