#include "gil.hpp"

#include <unistd.h>

#include <utility>

namespace treefold::python {
namespace {

/// Null while this thread holds the GIL. Python's own record of that is gone after shutdown.
thread_local PyThreadState* suspended = nullptr;

/// Gives up the GIL if this thread holds it, and otherwise takes it.
void toggle() {
  if (suspended == nullptr) {
    suspended = PyEval_SaveThread();
  } else {
    in_python([] { PyEval_RestoreThread(std::exchange(suspended, nullptr)); });
  }
}

}  // namespace

void sleep_until_exit() {
  while (true) pause();
}

GilScope::GilScope(bool holds) : toggled_(holds != (suspended == nullptr)) {
  if (toggled_) toggle();
}

GilScope::~GilScope() {
  if (toggled_) toggle();
}

}  // namespace treefold::python
