#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "treefold/error.hpp"

namespace treefold::test {

/// Whether `call` throws an error of this kind whose message holds `words`.
inline testing::AssertionResult throws(const std::function<void()>& call, ErrorKind kind,
                                       std::string_view words) {
  try {
    call();
  } catch (const Error& error) {
    const bool named = std::string_view(error.what()).find(words) != std::string_view::npos;
    return testing::AssertionResult(error.kind() == kind && named)
           << "kind " << static_cast<int>(error.kind()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace treefold::test
