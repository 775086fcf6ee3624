#pragma once

#include <cstddef>
#include <span>

#include "treefold/error.hpp"

namespace treefold {

/// Moves bytes between the host memory of ranks. Implement it to put a `Group` on any library.
///
/// Every rank makes the same calls with the same sizes. A call that cannot end must throw, with
/// `ErrorKind::Timeout` if a rank is late; its buffers then stay valid, and are not used again.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Part r of `receive` becomes the `send` of rank r.
  virtual void all_gather(std::span<const std::byte> send, std::span<std::byte> receive) = 0;

  /// Part r of `receive` becomes part `rank()` of the `send` of rank r.
  virtual void all_to_all(std::span<const std::byte> send, std::span<std::byte> receive) = 0;

  /// Memory that every rank maps, from the same offset within a page, or null. It is asked for at
  /// most once. If every rank gets it, it carries all of the group's data.
  virtual void* share_memory(std::size_t /*bytes*/) { return nullptr; }

  /// Called now and then during a long wait on shared memory.
  virtual void make_progress() {}

  /// False once the underlying library is shut down. The group then refuses every call, and leaves
  /// the shared memory alone. Any thread may ask.
  virtual bool is_open() const noexcept { return true; }

  /// Called last, unless the group failed, so it may wait for the other ranks.
  virtual void close() noexcept {}
};

}  // namespace treefold
