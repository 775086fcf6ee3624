// Where a kernel's pointer points, as a plan knows it before the task is run.
#pragma once

#include <cstdint>
#include <span>

#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold::gpu {

struct Place {
  static constexpr int nowhere = -2;
  static constexpr int workspace = -1;

  int operand = nowhere;  ///< One of those two, or an index into the task's operands.
  std::int64_t offset = 0;

  void* resolve(std::span<void* const> operands, void* workspace_address) const {
    if (operand == nowhere) return nullptr;
    return advance(operand == workspace ? workspace_address : operands[operand], offset);
  }
};

/// Adds `bytes` to a workspace that has `workspace_bytes` so far.
inline Place reserve_place(std::int64_t& workspace_bytes, std::int64_t bytes) {
  constexpr std::int64_t alignment = 256;
  if (bytes == 0) return {};
  const Place place{Place::workspace, workspace_bytes};
  workspace_bytes += round_up(bytes, alignment);
  return place;
}

}  // namespace treefold::gpu
