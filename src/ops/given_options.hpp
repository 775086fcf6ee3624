#pragma once

#include "treefold/options.hpp"

namespace treefold::ops {

/// Calls `visit(info, value)` for each option that differs from its default.
template <typename Options, typename Visit>
void for_each_given_option(const Options& options, Visit visit) {
  static const Options defaults;  // Making them anew would be a tenth of a small call.
  const auto visit_if_given = [&](const OptionInfo& option, const auto& field, const auto& usual) {
    if constexpr (requires { field.has_value(); }) {
      if (field) visit(option, *field);
    } else {
      if (field != usual) visit(option, field);
    }
  };
  zip_options(visit_if_given, options, defaults);
}

}  // namespace treefold::ops
