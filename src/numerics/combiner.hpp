// The few ways of combining two states that every reduction is built from. Their arithmetic is in
// portable/combiners.inc.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "treefold/dtype.hpp"

namespace treefold::numerics {

/// A combiner computes in one working type (see types.hpp). Only `Min` and `Max` take `Bool`.
/// `Moments` and `ScaledMul` take only floats.
enum class Combiner : std::uint8_t {
  Add,
  Mul,
  Min,  ///< NaN wins, and -0 < +0.
  Max,
  ArgMin,  ///< The first NaN, else the first of equals. An index of -1 marks an empty state.
  ArgMax,
  Moments,  ///< For variances, by Chan's update. A count of 0 marks an empty state.
  /// A product that neither overflows nor underflows: a value, and how often it has been rescaled.
  ScaledMul,
};

/// A field's value in the identity: the state that changes nothing when it is
/// combined with another.
enum class Identity : std::uint8_t { Zero, NegativeZero, One, MinusOne, Lowest, Highest };

struct StateField {
  std::string_view name;
  Identity identity;
  std::optional<DType> type{};  ///< Nothing for the combiner's working type.
};

/// How a back end may depart from the tree without changing a bit of the result.
enum class Freedom : std::uint8_t {
  None,
  /// Any grouping, in the row's order. Ties go by position, so reordering must compare indices.
  Grouping,
  Order,            ///< Any grouping, in any order.
  OrderOfIntegers,  ///< `Order` for integers, and `None` for floats.
};

struct CombinerInfo {
  std::string_view name;  ///< The stem of its functions in portable/combiners.inc.
  std::span<const StateField> fields;
  Freedom freedom;
};

namespace states {

using enum Identity;
inline constexpr std::array sum{StateField{"sum", NegativeZero}};
inline constexpr std::array product{StateField{"product", One}};
inline constexpr std::array least{StateField{"least", Highest}};
inline constexpr std::array greatest{StateField{"greatest", Lowest}};
inline constexpr StateField index{"index", MinusOne, DType::Int64};
inline constexpr std::array least_at{least[0], index};
inline constexpr std::array greatest_at{greatest[0], index};
inline constexpr std::array moments{StateField{"mean", Zero}, StateField{"squares", Zero},
                                    StateField{"count", Zero, DType::Int64}};
inline constexpr std::array scaled_product{product[0], StateField{"scalings", Zero}};

}  // namespace states

/// In the order of `Combiner`.
inline constexpr auto combiner_table = std::to_array<CombinerInfo>({
    {"add", states::sum, Freedom::OrderOfIntegers},
    {"mul", states::product, Freedom::OrderOfIntegers},
    {"min", states::least, Freedom::Order},
    {"max", states::greatest, Freedom::Order},
    {"argmin", states::least_at, Freedom::Grouping},
    {"argmax", states::greatest_at, Freedom::Grouping},
    {"moments", states::moments, Freedom::None},
    {"scaled_mul", states::scaled_product, Freedom::None},
});

constexpr const CombinerInfo& combiner_info(Combiner combiner) {
  return combiner_table[static_cast<int>(combiner)];
}

/// The most fields that any state has.
inline constexpr int max_fields = [] {
  std::size_t most = 0;
  for (const CombinerInfo& info : combiner_table) most = std::max(most, info.fields.size());
  return static_cast<int>(most);
}();

constexpr bool is_arg(Combiner combiner) {
  return combiner == Combiner::ArgMin || combiner == Combiner::ArgMax;
}

constexpr int field_count(Combiner combiner) {
  return static_cast<int>(combiner_info(combiner).fields.size());
}

constexpr DType field_type(Combiner combiner, DType type, int field) {
  return combiner_info(combiner).fields[field].type.value_or(type);
}

/// Whether every order of combining gives the same bits.
constexpr bool is_orderless(Combiner combiner, DType type) {
  const Freedom freedom = combiner_info(combiner).freedom;
  return freedom == Freedom::Order || (freedom == Freedom::OrderOfIntegers && !is_float(type));
}

/// Whether every grouping of states in one order gives the same bits.
constexpr bool is_associative(Combiner combiner, DType type) {
  return combiner_info(combiner).freedom == Freedom::Grouping || is_orderless(combiner, type);
}

/// The bits of each field of the identity.
std::array<std::uint64_t, max_fields> identity(Combiner combiner, DType type);

constexpr std::string_view to_string(Combiner combiner) { return combiner_info(combiner).name; }

}  // namespace treefold::numerics
