// What `stats` prints of each tensor's figures. It is apart from stats.cpp so that it is compiled
// with optimisation: for small tensors, printing can take longer than reading.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "treefold/audit.hpp"

namespace treefold::cli {

inline constexpr std::array figure_names{"min", "max", "absmax", "mean", "std", "norm"};

/// A row of the table: `cells`, the three counts, the `figure_names` and the first bad element.
std::vector<std::string> with_figure_cells(std::vector<std::string> cells,
                                           const Statistics& figures);

/// The members of a JSON object from "elements" to "norm", without braces.
std::string figure_members(const Statistics& figures);

}  // namespace treefold::cli
