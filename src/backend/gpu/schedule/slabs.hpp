// The parts of a row whose order is not that of memory. A *line* is one run of the last reduced
// axis, and a *sheet* one of the last two. A *slab* is one index of the leading axis.
#pragma once

#include <cstdint>

#include "graph/fold_task.hpp"

namespace treefold::gpu {

inline constexpr int sector_bytes = 32;  ///< The least that a cache fetches.
inline constexpr int cache_line_bytes = 4 * sector_bytes;

/// The reduced axis along which neighbouring threads should read. It is the densest, unless that is
/// so short that another shares its sectors.
int leading_axis(const graph::Layout& layout);

// In positions.
std::int64_t sheet_of(const graph::Layout& layout);
std::int64_t slab_of(const graph::Layout& layout);

/// Whether the leading axis is short, and memory goes on from it with the next group of `width`
/// rows.
bool rows_follow(const graph::Layout& layout, int width);

/// If it goes on with a later reduced axis instead, the positions in one index of that. Otherwise,
/// the slab.
std::int64_t inner_slab_of(const graph::Layout& layout);

}  // namespace treefold::gpu
