#include "backend/cuda/context.hpp"

#include "backend/cuda/api.hpp"

namespace treefold::cuda {
namespace {

Handle current_context() {
  Handle current = nullptr;
  check(api().current_context(&current), "read the current context");
  return current;
}

/// Null if the driver does not say, as some releases do not for a green context's stream.
Handle context_of(Handle stream) {
  Handle context = nullptr;
  return api().stream_context(stream, &context) == success ? context : nullptr;
}

/// `cuStreamGetDevice` would be shorter, but is not allowed during a capture.
int device_of(Handle context) {
  const ContextScope scope(context);
  int device = 0;
  check(api().current_device(&device), "find a context's device");
  return device;
}

bool is_current_context_green() {
  Handle green = nullptr;
  return api().stream_green_context != nullptr &&
         api().stream_green_context(nullptr, &green) == success && green != nullptr;
}

bool is_of_another_device(Handle stream, Context context) {
  if (!context.has_peers()) return false;
  Handle owner = context_of(stream);
  return owner != nullptr && owner != context.handle() && device_of(owner) != context.device();
}

}  // namespace

Context::Context(int device_index) {
  int count = 0;
  check(api().device_count(&count), "count the devices");
  has_peers_ = count > 1;
  check(api().device(&device_, device_index), "find the device");
  check(api().retain_primary_context(&handle_, device_), "create a context");
}

ContextScope::ContextScope(void* context) {
  if (current_context() == context) return;
  check(api().push_context(context), "make the context current");
  pushed_ = true;
}

ContextScope::~ContextScope() {
  Handle popped = nullptr;
  if (pushed_) api().pop_context(&popped);
}

StreamScope::StreamScope(Context context, Stream stream)
    : context_(context), stream_(stream.handle) {
  if (reinterpret_cast<std::uintptr_t>(stream_) <= last_default_stream) {
    Handle current = current_context();
    if (current == context.handle()) return;
    if (current != nullptr && device_of(current) == context.device() &&
        is_current_context_green()) {
      return;
    }
  } else if (is_of_another_device(stream_, context)) {
    stream_ = nullptr;
  }
  scope_.emplace(context);
}

bool StreamScope::has_whole_device() const { return context_of(stream_) == context_.handle(); }

bool StreamScope::is_capturing() const {
  int capture = 0;
  const Status status = api().capture_status(stream_, &capture);
  if (status == implicit_capture) return true;
  check(status, "tell whether the stream is capturing");
  return capture != 0;
}

RelaxedCapture::RelaxedCapture() : mode_(relaxed_capture) {
  check(api().exchange_capture_mode(&mode_), "set the capture mode");
}

RelaxedCapture::~RelaxedCapture() { api().exchange_capture_mode(&mode_); }

}  // namespace treefold::cuda
