#pragma once

namespace treefold::cuda {

/// The primary context of a device, which the CUDA runtime and every framework share. Once
/// retained, it stays for the life of the process.
class Context {
 public:
  explicit Context(int device_index);

  void* handle() const { return handle_; }

 private:
  void* handle_ = nullptr;
};

/// Makes a context current on this thread while it lives, then restores the caller's.
class ContextScope {
 public:
  explicit ContextScope(Context context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  bool pushed_ = false;
};

/// While it lives, this thread may load modules and create handles without spoiling a graph
/// capture that is under way.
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
