// `treefold diff` for the records that `treefold.torch.same_bits(record=...)` writes.
#pragma once

#include <string>

#include "command.hpp"

namespace treefold::cli {

/// Whether `path` is a file that starts as a record does, whatever its name.
bool is_record(const std::string& path);

/// Prints the first op at which two records differ. It reads no further than that.
Status diff_records(const std::string& path_a, const std::string& path_b, bool json);

}  // namespace treefold::cli
