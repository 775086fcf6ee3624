// Elements are printed as they are read, so printing takes no memory for the text.
#pragma once

#include <string>

#include "treefold/view.hpp"

namespace treefold::cli {

/// "float32 [4, 8]".
std::string spec_text(const TensorSpec& spec);

/// Nested and aligned, as NumPy prints an array, with a line break at the end. Unless `full` is
/// set, a tensor of over 1000 elements shows only the ends of each axis.
void print_tensor(const TensorView& tensor, bool full);

/// Every element, as nested JSON arrays.
void print_json_elements(const TensorView& tensor);

}  // namespace treefold::cli
