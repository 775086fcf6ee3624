// Copies and prefetches of any number of axes with fixed strides.
//
// The copy kernel handles two axes, a *matrix*, and the other axes become loops around it. Most of
// the work here is choosing those two. If they are too short to fill a vector, a shuffle (see
// shuffles.hpp) may do better.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu {

/// The kernels that copy elements of one size.
struct Copier {
  Copier(const InstructionSet& isa, int bytes)
      : size(bytes), copy(isa.copy(bytes)), shuffle(isa.shuffle(bytes)) {}

  std::int64_t size;
  CopyKernel copy;
  ShuffleKernel shuffle;
};

/// These functions reorder their `axes`, none of which has a count of 1.
void strided_copy(const Copier& copier, std::byte* to, const std::byte* from,
                  std::span<CopyAxis> axes, Prefetcher& prefetcher);

/// The same for a destination that is in no cache, which it fetches ahead of the copying.
void strided_copy_to_uncached(CopyKernel copy, std::byte* to, const std::byte* from,
                              std::span<CopyAxis> axes, std::int64_t size);

/// Queues the source of a copy whose elements have `size` bytes. False if the queue is full.
bool strided_prefetch(const std::byte* from, std::span<CopyAxis> axes, std::int64_t size,
                      Prefetcher& prefetcher);

}  // namespace treefold::cpu
