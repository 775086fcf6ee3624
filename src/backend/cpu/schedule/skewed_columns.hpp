// Folds the subtrees of a transposed layout as columns, whatever its lengths.
//
// Slabs (see layout/input_transpose.hpp) lie side by side in memory, so one vector load gives each
// lane an element of its own slab. But unless the subtree's length divides the slab's, subtrees
// start at different columns in different slabs. With slabs of 5 and subtrees a to e of 4:
//
//               lane 0  1  2  3
//   column 0         a  b  c  d
//   column 1         a  b  c  e
//   column 2         a  b  d  e
//   column 3         a  c  d  e
//   column 4         b  c  d  e
//   phase            0  1  2  3
//
// A lane's *phase* is how much of its first subtree lies in the slab before. The kernel delays each
// lane by its phase, so that all finish a subtree at the same time. To finish the subtree that
// crosses the end of its slab, a lane reads on in the next slab, which lies a fixed number of lanes
// further. Where it does not, as at the end of a row, that one subtree is folded again from a copy.
//
// Slabs that lie a few elements apart, as those of a transposed image with its channels last do,
// are gathered side by side in a buffer, some columns at a time.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "backend/backend.hpp"
#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu {

struct SkewedColumns {
  int last;  ///< The last reduced axis along which a slab has one index.
  std::int64_t subtree;
};

/// With subtrees of at least `shortest`. Nothing unless every fold is a tree of the main input,
/// whose slabs are long and lie close together.
std::optional<SkewedColumns> choose_skewed_columns(const graph::FoldTask& task,
                                                   const InstructionSet& isa,
                                                   std::int64_t shortest);

/// Writes the state of every subtree. Its operands are the task's inputs, and then an array for
/// each field of the folds' kernels, with the subtrees of each row in turn. A row's last may be
/// short.
std::unique_ptr<backend::Executable> compile_skewed_columns(const graph::FoldTask& task,
                                                            SkewedColumns choice,
                                                            const backend::TuningConfig& config,
                                                            const InstructionSet& isa);

}  // namespace treefold::cpu
