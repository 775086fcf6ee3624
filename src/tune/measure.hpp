#pragma once

#include "tune/candidates.hpp"

namespace treefold::tune {

/// Times the candidates on the device, with scratch tensors, and picks a winner. It stores nothing.
TuneReport measure(const Candidates& candidates, Stream stream, const TuneOptions& options);

}  // namespace treefold::tune
