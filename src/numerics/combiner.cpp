#include "numerics/combiner.hpp"

#include "numerics/types.hpp"

namespace treefold::numerics {

std::array<std::uint64_t, max_fields> identity(Combiner combiner, DType type) {
  constexpr auto no_index = ~std::uint64_t{0};
  switch (combiner) {
    case Combiner::Add: return {bits_of(type, -0.0)};
    case Combiner::Mul: return {bits_of(type, 1)};
    case Combiner::Min: return {highest_bits(type)};
    case Combiner::Max: return {lowest_bits(type)};
    case Combiner::ArgMin: return {highest_bits(type), no_index};
    case Combiner::ArgMax: return {lowest_bits(type), no_index};
    case Combiner::Moments: break;
  }
  return {0, 0, 0};
}

std::string_view to_string(Combiner combiner) {
  constexpr std::array names{"add", "mul", "min", "max", "argmin", "argmax", "moments"};
  return names[static_cast<int>(combiner)];
}

}  // namespace treefold::numerics
