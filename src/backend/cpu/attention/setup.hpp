// What the threads of one call share.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "backend/cpu/attention/kernels.hpp"
#include "backend/cpu/attention/matrix.hpp"
#include "backend/cpu/attention/tiling.hpp"
#include "graph/attention_task.hpp"

namespace treefold::cpu::attention {

using Role = graph::AttentionRole;

/// What is settled when a task is compiled.
struct Setup {
  Setup(const graph::AttentionTask& attention, const Tiling& chosen, const InstructionSet& isa);

  graph::AttentionTask task;
  Tiling tiling;
  MatmulKernels products;
  RowKernels rows;
  double score_factor;
  std::array<std::optional<Mover>, graph::attention_roles> movers;
  CopyKernel copy;  ///< For the accumulator type.
};

/// One run of a task.
struct Run {
  const Setup& setup;
  std::array<void*, graph::attention_roles> data{};
  KeySpan* mask_spans = nullptr;  ///< See visibility.hpp.

  Matrix matrix(Role role, std::int64_t batch, std::int64_t head) const;
};

}  // namespace treefold::cpu::attention
