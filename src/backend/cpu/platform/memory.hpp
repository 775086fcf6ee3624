#pragma once

#include <cstddef>

#include "backend/backend.hpp"

namespace treefold::cpu {

backend::Memory& host_memory();

/// At least `bytes` of this thread's own memory, aligned to a cache line. It lasts until the
/// thread's next call, and is allocated only when it must grow.
std::byte* thread_scratch(std::size_t bytes);

}  // namespace treefold::cpu
