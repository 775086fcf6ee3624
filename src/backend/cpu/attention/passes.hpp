#pragma once

#include "backend/cpu/attention/setup.hpp"

namespace treefold::cpu::attention {

// One for each `AttentionPass`. The mask has been surveyed.
void run_forward(const Run& run);
void run_backward(const Run& run);
void run_mask_backward(const Run& run);

}  // namespace treefold::cpu::attention
