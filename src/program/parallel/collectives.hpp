// Finds the all-reduces that a program spells as additions, and proves that chip-local data reaches
// a replicated value in no other way.
#pragma once

#include <vector>

#include "program/module.hpp"

namespace treefold::program {

struct Collective {
  std::vector<ValueId> partials;  ///< By chip.
  std::vector<ValueId> folds;     ///< In the program's order; the last is the sum.
  bool is_tree = false;           ///< Else a left fold, as the tree of up to three chips also is.
};

/// In the order in which they finish. It marks their additions with `is_fold`. Throws, with the
/// line and the cause, if the program could not be run with one device for each chip.
std::vector<Collective> find_collectives(Module& module);

}  // namespace treefold::program
