#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "treefold/tensor.hpp"

namespace treefold {

/// The memory of one call. Each tensor is dense, row-major and aligned to 16 bytes.
struct CallMemory {
  std::vector<Tensor> results;
  Tensor workspace;  ///< Released as soon as the call's kernels are queued on its stream.
};

/// Lends a call its memory, on the device of its first input, so that a framework's own allocator
/// can serve it. It is called at most once, after the call has been checked. `results` is empty if
/// the call has `out`, and `workspace_bytes` may be 0. An empty function stands for
/// `Tensor::empty`.
using Allocator =
    std::function<CallMemory(std::span<const TensorSpec> results, std::size_t workspace_bytes)>;

}  // namespace treefold
