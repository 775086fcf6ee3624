// Matrix products by the vendors' libraries, which are loaded on first use.
//
// These are outside the promise of equal bits across devices. On one device, though, the bits
// depend only on the operands' values and shapes, never on threads, streams or addresses.
#pragma once

#include <memory>

#include "backend/backend.hpp"

namespace treefold::blas {

/// Both throw `Unavailable` without their library. No length of the task may be 0.
std::unique_ptr<backend::Executable> compile_openblas(const graph::MatmulTask& task, int threads);
std::unique_ptr<backend::Executable> compile_cublas(const graph::MatmulTask& task,
                                                    int device_index);

}  // namespace treefold::blas
