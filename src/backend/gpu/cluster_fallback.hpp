#pragma once

#include <functional>
#include <memory>

#include "backend/gpu/driver.hpp"

namespace treefold::gpu {

using Compile = std::function<std::unique_ptr<backend::Executable>()>;

/// `usual` uses clusters, and may yet be run on a stream that has no room for them. Such a stream
/// gets the kernels of `compile_plain`, which give the same bits. They are compiled when first
/// needed, and since the plan could not announce their workspace, they allocate it.
std::unique_ptr<backend::Executable> with_cluster_fallback(
    Driver& driver, std::unique_ptr<backend::Executable> usual, Compile compile_plain);

}  // namespace treefold::gpu
