#pragma once

#include "treefold/tensor.hpp"

namespace treefold::runtime {

/// The tensor on `device`, which is the same view if it is there already. A copy keeps the strides,
/// the byte order and the address modulo 16, unless the view is mostly gaps: then it is packed.
Tensor bring_to(const TensorView& view, Device device, Stream stream);

}  // namespace treefold::runtime
