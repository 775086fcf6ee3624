#pragma once

#include "tune/candidates.hpp"

namespace treefold::tune {

/// Holds the contest on the device, with scratch tensors. It stores nothing.
TuneReport measure(const Candidates& candidates, Stream stream, const TuneOptions& options);

}  // namespace treefold::tune
