// Questions to the table of ops, for tests that go through every op.
#pragma once

#include <algorithm>
#include <string_view>

#include "treefold/tables.hpp"

namespace treefold::test {

/// Whether the op's row lists this option, among its parameters or its keywords.
inline bool takes(Reduction op, std::string_view option) {
  const OpInfo& info = op_info(op);
  return std::ranges::count(info.parameters, option) > 0 ||
         std::ranges::count(info.keywords, option) > 0;
}

inline bool takes_one_axis(Reduction op) { return op == Reduction::TopK || takes(op, "reverse"); }

/// True for sum, max and their like. False for top-k, dot, the softmaxes, norm layers and scans.
inline bool reduces_all_axes_by_default(Reduction op) {
  return op_info(op).default_axes == DefaultAxes::All;
}

}  // namespace treefold::test
