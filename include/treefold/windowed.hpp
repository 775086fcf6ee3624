// Reductions of tensors that are larger than memory.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "treefold/options.hpp"
#include "treefold/tensor.hpp"

namespace treefold {

/// How to walk through a tensor on the host. Where `io::StoredTensor::map` gave its memory, each
/// window leaves the resident set once it is read. No result depends on these options.
struct WindowOptions {
  std::int64_t bytes = std::int64_t{32} << 20;  ///< The size of a window.

  /// Called on the calling thread after each window, with the bytes of the tensor that it held.
  std::function<void(std::int64_t)> on_progress{};
};

/// The bits of `reduce`, for host tensors and without `options.out`. Besides the results, a few
/// windows are resident at a time, whatever the axes and strides. Another device gets the whole
/// input, a window at a time.
std::vector<Tensor> reduce_in_windows(Reduction op, const TensorView& x,
                                      const ReduceOptions& options = {},
                                      const WindowOptions& windows = {});

}  // namespace treefold
