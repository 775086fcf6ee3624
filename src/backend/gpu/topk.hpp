#pragma once

#include <memory>

#include "backend/gpu/driver.hpp"

namespace treefold::gpu {

/// Top-k has one schedule for each task, so a tactic's strategy is only noted.
std::unique_ptr<backend::Executable> compile_topk(Driver& driver, const plan::TopKTask& task,
                                                  const backend::Tactic& tactic);

}  // namespace treefold::gpu
