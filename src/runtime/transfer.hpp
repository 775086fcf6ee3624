#pragma once

#include "treefold/tensor.hpp"

namespace treefold::runtime {

/// The tensor on `device`, as the same view if it is there already. Otherwise it keeps its strides,
/// byte order and address modulo 16, unless most of the bytes that it spans are not its own.
Tensor bring_to(const TensorView& view, Device device, Stream stream);

}  // namespace treefold::runtime
