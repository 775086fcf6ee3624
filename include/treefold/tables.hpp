// The table of ops, for code that handles every op alike, such as bindings and commands. The table
// of options is in options.hpp, and that of element types in dtype.hpp.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "treefold/options.hpp"

namespace treefold {

/// What an op reduces when no axes are given.
enum class DefaultAxes : std::uint8_t { All, Last };

enum class ResultShape : std::uint8_t {
  Reduced,  ///< The input's, without the reduced axes.
  OfInput,  ///< The input's, as for softmax.
  Own,      ///< By a rule of the op's own; `infer_results` gives it.
};

/// A row of the table of ops. Options are named as in `for_each_option`.
struct OpInfo {
  Reduction id;
  std::string_view name;

  /// The options that follow the input in the op's signature, in Python and in programs.
  std::vector<std::string_view> parameters{"axis"};
  int required = 0;  ///< How many of those, from the first, a signature requires.

  /// The options of `OptionUse::Keyword` that it takes.
  std::vector<std::string_view> keywords{"dtype", "skip_nan", "where"};

  std::vector<std::string_view> results{name};  ///< The name of each.
  DefaultAxes default_axes = DefaultAxes::All;
  ResultShape result_shape = ResultShape::Reduced;

  /// Whether the option may have another value than its default.
  bool takes(const OptionInfo& option) const;
};

/// Every op, in the order of their numbers.
std::span<const Reduction> all_ops();

const OpInfo& op_info(Reduction op);

}  // namespace treefold
