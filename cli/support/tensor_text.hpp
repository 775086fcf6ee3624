#pragma once

#include <string>

#include "support/json.hpp"
#include "treefold/view.hpp"

namespace treefold::cli {

/// "float32 [4, 8]".
std::string spec_text(const TensorSpec& spec);

/// Nested and aligned, as NumPy prints an array. Unless `full` is set, a tensor of over 1000
/// elements shows only the ends of each axis.
std::string tensor_text(const TensorView& tensor, bool full = false);

/// {"dtype": ..., "shape": [...]}.
Json spec_json(const TensorSpec& spec);

/// Every element, in nested arrays.
Json elements_json(const TensorView& tensor);

}  // namespace treefold::cli
