#pragma once

#include "backend/cpu/summary/summary.hpp"
#include "treefold/windowed.hpp"

namespace treefold::windowed {

struct Summary {
  cpu::Subtree root;
  cpu::Tally tally;
};

/// Reads a tensor of any layout once, a window at a time, and mostly in the order of its memory.
Summary summarise(const TensorView& x, const cpu::SummaryOptions& options,
                  const WindowOptions& windows);

}  // namespace treefold::windowed
