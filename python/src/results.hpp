#pragma once

#include <vector>

#include "array.hpp"

namespace treefold::python {

/// The one result of a reduction, or a tuple of its two, as arrays of the library of `like`.
inline nb::object wrap_results(const Array& like, const std::vector<Tensor>& results) {
  if (results.size() == 1) return like.wrap(results[0]);
  return nb::make_tuple(like.wrap(results[0]), like.wrap(results[1]));
}

}  // namespace treefold::python
