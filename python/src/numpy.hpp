// NumPy arrays, through NumPy's C API. NumPy is imported by the first of these calls.
#pragma once

#include "array.hpp"

namespace treefold::python {

/// Whether `object` is a `numpy.ndarray`, and not of a subclass.
bool is_numpy_array(nb::handle object);

TensorView read_numpy(nb::handle array, Access access);

/// Allocates the array that a dense `view` describes, and points the view at it.
nb::object new_numpy(TensorView& view);

nb::object wrap_as_numpy(const TensorView& view, nb::handle owner);

nb::object scalar_if_no_axes(nb::object array);

}  // namespace treefold::python
