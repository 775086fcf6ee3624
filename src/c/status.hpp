// No exception may reach C or Fortran, so each function of theirs runs inside `guarded`.
#pragma once

#include <string_view>

#include "treefold/treefold.h"

namespace treefold::c {

/// The status of the exception that is being handled, whose message becomes the last error.
treefold_status record_exception() noexcept;

template <typename Work>
treefold_status guarded(const Work& work) noexcept {
  try {
    work();
    return TREEFOLD_OK;
  } catch (...) {
    return record_exception();
  }
}

/// Throws if the argument of this name is null.
void require(const void* pointer, std::string_view name);

}  // namespace treefold::c
