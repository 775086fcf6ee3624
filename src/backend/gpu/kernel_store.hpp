#pragma once

#include "core/file_store.hpp"

namespace treefold::gpu {

/// Compiled kernels. A key names the compiler, its options, the device and the source's digest.
inline FileStore& kernel_store() {
  static FileStore store("kernels", 256 << 20);
  return store;
}

}  // namespace treefold::gpu
