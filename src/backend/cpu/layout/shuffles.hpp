// Plans copies whose densest axes are too short for a vector. A *cell* is a small part of the
// source, with any number of axes, that lies within two vectors. It is loaded whole, and each
// vector of the destination is permuted out of it.
#pragma once

#include <cstdint>
#include <span>

#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu {

/// The shuffle that copies all of `cell`, or null if that takes too many moves. The source's
/// strides are not negative, and keep the cell within a window. It lasts until the thread's next
/// call.
const Shuffle* shuffle_for(std::span<const CopyAxis> cell, std::int64_t size);

}  // namespace treefold::cpu
