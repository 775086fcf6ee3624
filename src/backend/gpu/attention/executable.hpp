#pragma once

#include <memory>

#include "backend/gpu/attention/launches.hpp"

namespace treefold::gpu::attention {

/// Compiles the launches of a task with this variant. `schedule` is what it will say of itself.
std::unique_ptr<backend::Executable> make_executable(Driver& driver, const Variant& variant,
                                                     Launches launches, backend::Schedule schedule);

}  // namespace treefold::gpu::attention
