// Fortran's arrays as views.
//
// A view lists an array's dimensions from the last to the first. Its row-major order is then
// Fortran's array element order, and broadcasting lines a mask up with the first dimensions.
#pragma once

#include <ISO_Fortran_binding.h>

#include <string>
#include <string_view>

#include "c/fields.hpp"

namespace treefold::fortran {

/// Throws unless the array holds numbers, and has a known size.
TensorView view_of(const CFI_cdesc_t& array, std::string_view name);

/// `mask` and `weights` are null if they are absent. Throws unless they conform to `x`.
c::Field field_of(const CFI_cdesc_t& x, const CFI_cdesc_t* mask, const CFI_cdesc_t* weights,
                  bool skip_nan);

/// A view's shape as Fortran writes it: "(8, 4)".
std::string shape_text(const Dims& shape);

}  // namespace treefold::fortran
