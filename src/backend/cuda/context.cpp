#include "backend/cuda/context.hpp"

#include "backend/cuda/api.hpp"

namespace treefold::cuda {

Context::Context(int device_index) {
  int device = 0;
  check(api().device(&device, device_index), "find the device");
  check(api().retain_primary_context(&handle_, device), "create a context");
}

ContextScope::ContextScope(Context context) {
  Handle current = nullptr;
  check(api().current_context(&current), "read the current context");
  if (current == context.handle()) return;
  check(api().push_context(context.handle()), "make the context current");
  pushed_ = true;
}

ContextScope::~ContextScope() {
  Handle popped = nullptr;
  if (pushed_) api().pop_context(&popped);
}

RelaxedCapture::RelaxedCapture() : mode_(relaxed_capture) {
  check(api().exchange_capture_mode(&mode_), "set the capture mode");
}

RelaxedCapture::~RelaxedCapture() { api().exchange_capture_mode(&mode_); }

}  // namespace treefold::cuda
