// Folds the subtrees of a transposed layout as columns, whatever its lengths.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "backend/backend.hpp"
#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu {

// Each lane takes one slab, as `InputTranspose` has them. A subtree starts at another column in
// each, so the kernel delays each lane by its own *phase*. The subtree that crosses the end of a
// slab goes on in the next, which lies a fixed number of lanes further.

struct SkewedColumns {
  int last;  ///< The last reduced axis along which a slab has one index.
  std::int64_t subtree;
};

/// With subtrees of at least `shortest`. Nothing unless every fold is a tree of the main input,
/// whose slabs are long and lie side by side.
std::optional<SkewedColumns> choose_skewed_columns(const graph::FoldTask& task,
                                                   const InstructionSet& isa,
                                                   std::int64_t shortest);

/// Its operands are the task's inputs, and then an array for each field of the folds' kernels that
/// has the subtrees of each row in turn. A row's last may be short.
std::unique_ptr<backend::Executable> compile_skewed_columns(const graph::FoldTask& task,
                                                            SkewedColumns choice,
                                                            const backend::TuningConfig& config,
                                                            const InstructionSet& isa);

}  // namespace treefold::cpu
