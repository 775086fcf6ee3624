// Gives up and takes the GIL. Use these in place of nanobind's scopes, which abort at exit.
//
// Once the interpreter has begun to shut down, Python before 3.14 ends any daemon thread that asks
// for the GIL, by unwinding its stack. The bindings would then release Python objects without the
// GIL, and a `noexcept` frame would abort the process. So wherever the GIL may be asked for, the
// unwinding is caught and the thread sleeps until the process ends, as it does from Python 3.14 on.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>

namespace treefold::python {

[[noreturn]] void sleep_until_exit();

/// Runs `work`, which calls Python code. Any such code may give up the GIL and ask for it again.
template <typename Work>
auto in_python(const Work& work) {
  try {
    return work();
  } catch (abi::__forced_unwind&) {
    sleep_until_exit();
  }
}

/// While it lives, this thread holds the GIL or does not, as asked. Scopes may nest in any way.
class GilScope {
 public:
  explicit GilScope(bool holds);
  ~GilScope();
  GilScope(const GilScope&) = delete;
  GilScope& operator=(const GilScope&) = delete;

 private:
  bool toggled_;
};

/// Runs `work` while other Python threads run.
template <typename Work>
auto without_gil(const Work& work) {
  const GilScope scope(/*holds=*/false);
  return work();
}

/// Runs `work` with the GIL, on a thread that came from Python and may be inside `without_gil`.
template <typename Work>
auto with_gil(const Work& work) {
  const GilScope scope(/*holds=*/true);
  return in_python(work);
}

/// For `nb::call_guard`.
struct NoGil : GilScope {
  NoGil() : GilScope(/*holds=*/false) {}
};

}  // namespace treefold::python
