#pragma once

#include <array>

#include "treefold/options.hpp"

namespace treefold::runtime {

/// The tensors that a call may read besides its main input, in the order of `Plan::run`.
inline constexpr std::array optional_inputs{&ReduceOptions::where, &ReduceOptions::other,
                                            &ReduceOptions::ids, &ReduceOptions::weight,
                                            &ReduceOptions::bias};

inline constexpr int max_call_inputs = optional_inputs.size() + 1;
inline constexpr int max_call_results = 2;

template <typename Visit>
void for_each_input(const TensorView& x, const ReduceOptions& options, Visit visit) {
  visit(x);
  for (const auto member : optional_inputs) {
    if (const auto& view = options.*member) visit(*view);
  }
}

}  // namespace treefold::runtime
