#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "backend/opencl/api.hpp"

namespace treefold::opencl {

struct Location {
  cl_mem buffer = nullptr;
  cl_long offset = 0;
};

/// Gives buffers addresses, so that views can be sliced as on any other device. Each buffer stands
/// for a range of the host's address space that is reserved and can be neither read nor written.
class Buffers : public std::enable_shared_from_this<Buffers> {
 public:
  /// The buffer lives as long as the result, and then until its queued work is done.
  std::shared_ptr<void> add(Owned<cl_mem> buffer, std::size_t bytes);

  /// Null gives no buffer. Throws `InvalidArgument` for any other address that is not from `add`.
  Location locate(const void* address) const;

 private:
  struct Entry {
    Owned<cl_mem> buffer;
    std::size_t bytes = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::uintptr_t, Entry, std::greater<>> entries_;
};

}  // namespace treefold::opencl
