#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "treefold/io.hpp"
#include "treefold/windowed.hpp"

namespace treefold::cli {

using TensorWork = std::function<void(std::size_t index, const WindowOptions& windows)>;

/// Calls `work` once for each tensor, under a progress bar, and returns what each call threw.
///
/// A tensor that would keep one thread busy for long gets them all. The others get one each, side
/// by side, since mapping and planning a tensor cannot be shared. `threads` may be 0, for the
/// default.
std::vector<std::optional<Error>> for_each_tensor(std::span<const io::StoredTensor> tensors,
                                                  int threads, const TensorWork& work);

}  // namespace treefold::cli
