#pragma once

#include "treefold/tensor.hpp"

namespace treefold::runtime {

/// Throws if a view has elements but no address.
void require_address(const TensorView& view);

/// Memory as `Tensor::empty` takes it. It has an address even if `bytes` is 0.
std::shared_ptr<void> allocate_bytes(std::int64_t bytes, Device device, Stream stream);

/// `copy` for dense ranges that do not overlap.
void copy_bytes(void* to, Device to_device, const void* from, Device from_device,
                std::int64_t bytes, Stream stream);

/// The tensor on `device`, which is the same view if it is there already. A copy keeps the strides,
/// the byte order and the address modulo 16, unless the view is mostly gaps: then it is packed.
Tensor bring_to(const TensorView& view, Device device, Stream stream);

}  // namespace treefold::runtime
