#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backend/cpu/matmul/kernels.hpp"

namespace treefold::cpu {

/// Converts dense runs of elements from any type to another, with one rounding.
class Conversion {
 public:
  Conversion(DType from, DType to, bool swaps_bytes, const InstructionSet& isa);

  /// False if the bits stay as they are.
  bool is_needed() const { return !casts_.empty(); }

  /// It reads and writes up to a multiple of `packet` elements.
  void run(std::byte* to, std::byte* from, std::int64_t count) const;

 private:
  std::int64_t from_size_;
  std::int64_t to_size_;
  std::vector<MapKernel> casts_;
};

}  // namespace treefold::cpu
