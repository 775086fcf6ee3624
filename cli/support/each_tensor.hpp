#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "treefold/io.hpp"
#include "treefold/windowed.hpp"

namespace treefold::cli {

std::int64_t total_bytes(std::span<const io::StoredTensor> tensors);

using TensorWork = std::function<void(std::size_t index, const WindowOptions& windows)>;

/// Calls `work` once for each tensor, under a progress bar, and returns what each call threw.
///
/// A tensor that is a large share of the whole is worked on by all threads together. The others
/// are handed out, one to a thread, since their time goes into mapping and planning, which threads
/// cannot share. `threads` may be 0, for the default.
std::vector<std::optional<Error>> for_each_tensor(std::span<const io::StoredTensor> tensors,
                                                  int threads, const TensorWork& work);

}  // namespace treefold::cli
