#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>
#include <vector>

#include "treefold/error.hpp"
#include "treefold/tensor.hpp"

namespace treefold::test {

/// For `EXPECT_TRUE`. The views may have any strides and lie on any devices. A failure counts the
/// elements that differ, and shows the first few as values and as bits.
testing::AssertionResult same_bits(const TensorView& expected, const TensorView& actual);
testing::AssertionResult same_bits(const std::vector<Tensor>& expected,
                                   const std::vector<Tensor>& actual);

/// For `EXPECT_TRUE`: whether `call` throws an `Error` of `kind` whose message holds `words`.
testing::AssertionResult fails_with(ErrorKind kind, std::string_view words,
                                    const std::function<void()>& call);

}  // namespace treefold::test
