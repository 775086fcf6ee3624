// Names for the parts of a row that has several reduced axes.
//
// The tree takes a row's positions in row-major order of those axes, whatever their strides. If an
// earlier axis is the densest, neighbours in memory are far apart in the tree. With reduced axes
// [3, 4], of which the first is dense:
//
//   position   0  1  2  3 |  4  5  6  7 |  8  9 10 11
//   address    0  3  6  9 |  1  4  7 10 |  2  5  8 11
//                slab 0   |    slab 1   |    slab 2
//
// The *leading axis* is the one along which neighbouring threads should read, and a *slab* is the
// positions that share one index of it. A *line* is one run of the last reduced axis, and a *sheet*
// one of the last two.
#pragma once

#include <cstdint>

#include "graph/fold_task.hpp"

namespace treefold::gpu {

inline constexpr int sector_bytes = 32;  ///< The least that a cache fetches.
inline constexpr int cache_line_bytes = 4 * sector_bytes;

/// It is the densest reduced axis, unless that is so short that another shares its sectors.
int leading_axis(const graph::Layout& layout);

// In positions.
std::int64_t sheet_of(const graph::Layout& layout);
std::int64_t slab_of(const graph::Layout& layout);

/// Whether the leading axis is short, and memory goes on from it with the next group of `width`
/// rows.
bool rows_follow(const graph::Layout& layout, int width);

/// If memory goes on from a short leading axis with a later reduced axis instead, the positions in
/// one index of that axis: an *inner slab*. Otherwise, the slab.
std::int64_t inner_slab_of(const graph::Layout& layout);

}  // namespace treefold::gpu
