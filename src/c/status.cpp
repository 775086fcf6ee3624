#include "c/status.hpp"

#include <array>
#include <cstdio>
#include <new>

#include "core/fail.hpp"

namespace treefold::c {
namespace {

// Of a fixed size, so that a lack of memory can be reported too.
thread_local std::array<char, 1024> last_error{};

treefold_status record(treefold_status status, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

treefold_status status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::InvalidArgument: return TREEFOLD_INVALID_ARGUMENT;
    case ErrorKind::InvalidAxis: return TREEFOLD_INVALID_AXIS;
    case ErrorKind::InvalidType: return TREEFOLD_INVALID_TYPE;
    case ErrorKind::OutOfMemory: return TREEFOLD_OUT_OF_MEMORY;
    case ErrorKind::Unavailable: return TREEFOLD_UNAVAILABLE;
    case ErrorKind::Mismatch: return TREEFOLD_MISMATCH;
    default: return TREEFOLD_FAILED;
  }
}

}  // namespace

treefold_status record_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record(status_of(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return record(TREEFOLD_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return record(TREEFOLD_FAILED, error.what());
  }
}

void require(const void* pointer, std::string_view name) {
  if (pointer == nullptr) fail(ErrorKind::InvalidArgument, "`{}` is null", name);
}

}  // namespace treefold::c

const char* treefold_last_error() { return treefold::c::last_error.data(); }
