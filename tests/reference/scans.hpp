#pragma once

#include "reference/rows.hpp"

namespace treefold::reference {

/// The reduction that a scan applies to each prefix. Any other op stands for itself.
Reduction reduction_of(Reduction op);

inline bool is_scan(Reduction op) { return reduction_of(op) != op; }

/// `reduce_row` of each prefix of the row, or with `reverse` of each suffix, read from the end.
RowResults scan_row(Reduction scan, const Row& row, const ReduceOptions& options);

}  // namespace treefold::reference
