// Folds a single row whose order runs against that of memory, in the bands of bands.hpp.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "runtime/partial/partial_fold.hpp"
#include "windowed/region.hpp"

namespace treefold::windowed {

/// Whether the region has one result, and bands would read it in longer runs than
/// `for_each_window`.
bool suits_bands(const Region& region, std::int64_t window_bytes);

/// One round of folds over a region that `suits_bands`. `on_window` is told each window's elements.
runtime::PartialFold fold_in_bands(const Region& region, std::int64_t window_bytes,
                                   const runtime::FoldRound& round,
                                   const runtime::ExecutionOptions& execution,
                                   std::span<const Tensor> earlier,
                                   const std::function<void(std::int64_t)>& on_window);

}  // namespace treefold::windowed
