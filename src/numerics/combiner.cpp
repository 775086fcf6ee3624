#include "numerics/combiner.hpp"

#include "numerics/types.hpp"

namespace treefold::numerics {
namespace {

std::uint64_t identity_bits(Identity identity, DType type) {
  switch (identity) {
    case Identity::Zero: break;
    case Identity::NegativeZero: return bits_of(type, -0.0);
    case Identity::One: return bits_of(type, 1);
    case Identity::MinusOne: return bits_of(type, -1);
    case Identity::Lowest: return lowest_bits(type);
    case Identity::Highest: return highest_bits(type);
  }
  return 0;
}

}  // namespace

std::array<std::uint64_t, max_fields> identity(Combiner combiner, DType type) {
  std::array<std::uint64_t, max_fields> bits{};
  for (std::size_t i = 0; const StateField& field : combiner_info(combiner).fields) {
    bits[i++] = identity_bits(field.identity, field.type.value_or(type));
  }
  return bits;
}

}  // namespace treefold::numerics
