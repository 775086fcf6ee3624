// What both ways of finding the top k share: reading tiles of the input, and writing the results.
#pragma once

#include <cstdint>
#include <span>

#include "backend/cpu/layout/access.hpp"
#include "backend/cpu/topk/kernels.hpp"
#include "graph/topk_task.hpp"

namespace treefold::cpu {

class TopKOperands {
 public:
  /// The most results that `write` takes at once.
  static constexpr std::int64_t most_written = 512;

  TopKOperands(const graph::TopKTask& task, const InstructionSet& isa);

  const Access& input() const { return input_; }
  const Ranking& ranking() const { return ranking_; }
  const TopKKernels& kernels() const { return kernels_; }

  /// A tile in this machine's byte order: where it lies, or else in `buffer`.
  TileView read(std::span<void* const> operands, const Tile& tile, const TileView& buffer,
                Prefetcher& prefetcher) const;

  /// Writes the results of some `ranks` of some rows, given their positions row by row. Values are
  /// read again from the input, since keys do not tell the two zeros apart.
  void write(std::span<void* const> operands, Range rows, Range ranks,
             const std::int64_t* positions) const;

 private:
  template <typename Element>
  void gather(std::byte* base, Range rows, std::int64_t count, const std::int64_t* positions,
              std::byte* to) const;

  Access input_;
  Access values_;
  Access indices_;
  Ranking ranking_;
  TopKKernels kernels_;
  MapKernel swap_bytes_ = nullptr;
  MapKernel widen_ = nullptr;
  MapKernel canonical_;
};

}  // namespace treefold::cpu
