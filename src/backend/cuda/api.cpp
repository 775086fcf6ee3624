#include "backend/cuda/api.hpp"

#include "core/fail.hpp"

namespace treefold::cuda {
namespace {

std::string describe(const Api& driver, Status status) {
  const char* text = nullptr;
  driver.error_string(status, &text);
  return fmt::format("{} (error {})", text != nullptr ? text : "unknown cause", status);
}

}  // namespace

const Api& api() {
  static const Api loaded = [] {
    Api driver;
    if (const Status status = driver.init(0); status != success) {
      fail(ErrorKind::Unavailable, "the CUDA driver did not start: {}", describe(driver, status));
    }
    return driver;
  }();
  return loaded;
}

void throw_status(Status status, const char* action) {
  fail(status == out_of_memory ? ErrorKind::OutOfMemory : ErrorKind::Backend,
       "CUDA could not {}: {}", action, describe(api(), status));
}

OwnedHandle create_event(unsigned flags) {
  Handle event = nullptr;
  check(api().create_event(&event, flags), "create an event");
  return {event, api().destroy_event};
}

}  // namespace treefold::cuda
