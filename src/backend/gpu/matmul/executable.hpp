#pragma once

#include <memory>

#include "backend/gpu/driver.hpp"
#include "backend/gpu/matmul/tiling.hpp"
#include "graph/matmul_task.hpp"

namespace treefold::gpu::matmul {

/// Compiles the product with this tiling. `schedule` is what it will say of itself.
std::unique_ptr<backend::Executable> make_executable(Driver& driver, const graph::MatmulTask& task,
                                                     const Tiling& tiling,
                                                     backend::Schedule schedule);

}  // namespace treefold::gpu::matmul
