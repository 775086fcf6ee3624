#include "gil.hpp"

#include <unistd.h>

#include <utility>

namespace treefold::python {
namespace {

/// Null while this thread holds the GIL. Python's own record of that is gone after shutdown.
thread_local PyThreadState* suspended = nullptr;

/// Returns whether the GIL was held before.
bool set_held(bool holds) {
  const bool held = suspended == nullptr;
  if (held && !holds) suspended = PyEval_SaveThread();
  if (!held && holds) in_python([] { PyEval_RestoreThread(std::exchange(suspended, nullptr)); });
  return held;
}

}  // namespace

void sleep_until_exit() {
  while (true) pause();
}

GilScope::GilScope(bool holds) : held_before_(set_held(holds)) {}
GilScope::~GilScope() { set_held(held_before_); }

}  // namespace treefold::python
