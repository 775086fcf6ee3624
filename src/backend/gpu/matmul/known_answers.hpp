#pragma once

#include "backend/gpu/driver.hpp"
#include "treefold/dtype.hpp"

namespace treefold::gpu::matmul {

/// Whether the device's tensor cores give the bits of the group step for a 16-bit `type`. It
/// compiles and runs one small product, and may be called while a graph is being captured.
bool tensor_cores_give_known_answers(Driver& driver, DType type);

/// The same, checked once for each device and type. A failure gives one warning.
bool are_tensor_cores_trusted(Driver& driver, DType type);

}  // namespace treefold::gpu::matmul
