// Scopes that put this thread in the right state for calls to the driver, and then restore it.
#pragma once

#include <optional>

#include "treefold/device.hpp"

namespace treefold::cuda {

/// The primary context of a device, which the CUDA runtime and every framework share. Once
/// retained, it stays for the life of the process.
class Context {
 public:
  explicit Context(int device_index);

  void* handle() const { return handle_; }
  int device() const { return device_; }

  /// Whether the process sees other devices too.
  bool has_peers() const { return has_peers_; }

 private:
  void* handle_ = nullptr;
  int device_ = 0;
  bool has_peers_ = false;
};

/// Makes a context current on this thread while it lives, then restores the caller's.
class ContextScope {
 public:
  explicit ContextScope(void* context);
  explicit ContextScope(Context context) : ContextScope(context.handle()) {}
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  bool pushed_ = false;
};

/// While it lives, this thread can queue work for a caller's stream on the device of a context.
///
/// A call has one stream, but may use two devices, as when its input is on one GPU and it runs on
/// another. The device that the stream does not belong to then uses its default stream. That is
/// safe because tensors cross between devices through the host, which waits at both ends.
///
/// A green context is a share of a device's multiprocessors. It can run the primary context's
/// kernels, but has a default stream of its own, so one that the caller made current stays current.
class StreamScope {
 public:
  StreamScope(Context context, Stream stream);

  /// The stream to give to the driver.
  void* stream() const { return stream_; }

  /// Whether the stream may use every multiprocessor, as one of a green context may not.
  bool has_whole_device() const;

  /// Whether the stream is recording a graph. The legacy default stream also counts while any
  /// stream that it synchronises with is, since work given to it would ruin that capture.
  bool is_capturing() const;

 private:
  Context context_;
  void* stream_;
  std::optional<ContextScope> scope_;
};

/// While it lives, this thread may load modules, manage memory and wait for other streams without
/// ruining a graph capture that is under way.
class RelaxedCapture {
 public:
  RelaxedCapture();
  ~RelaxedCapture();
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  int mode_;
};

}  // namespace treefold::cuda
