#include "support/compare.hpp"

#include <fmt/core.h>

#include "reference/elements.hpp"

namespace treefold::test {
namespace {

constexpr int differences_shown = 3;

bool is_plain(const TensorView& view) {
  return view.device == Device{} && view.is_contiguous() && !view.byte_swapped;
}

std::string_view bytes_of(const TensorView& view) {
  return {static_cast<const char*>(view.data), static_cast<std::size_t>(view.spec().bytes())};
}

std::vector<std::uint64_t> fetch_bits(const TensorView& view) {
  if (view.device == Device{}) return reference::read_bits(view);
  return reference::read_bits(copy_to(view, Device{}));
}

std::string describe(const TensorSpec& spec) {
  return fmt::format("{} {}", to_string(spec.dtype), to_string(spec.shape));
}

std::string describe(DType type, std::uint64_t bits) {
  const int digits = size_of(type) == 8 ? 20 : 10;
  return fmt::format("{:.{}g} (0x{:0{}x})", reference::decode(type, bits), digits, bits,
                     2 * size_of(type));
}

Dims coordinates(const Dims& shape, std::int64_t index) {
  Dims at = shape;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    at[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return at;
}

}  // namespace

testing::AssertionResult same_bits(const TensorView& expected, const TensorView& actual) {
  if (expected.spec() != actual.spec()) {
    return testing::AssertionFailure()
           << "expected " << describe(expected.spec()) << ", got " << describe(actual.spec());
  }
  if (is_plain(expected) && is_plain(actual) && bytes_of(expected) == bytes_of(actual)) {
    return testing::AssertionSuccess();
  }
  const std::vector<std::uint64_t> wanted = fetch_bits(expected);
  const std::vector<std::uint64_t> got = fetch_bits(actual);
  std::string examples;
  std::int64_t differences = 0;
  for (std::int64_t i = 0; i < std::ssize(wanted); ++i) {
    if (wanted[i] == got[i] || ++differences > differences_shown) continue;
    examples += fmt::format("; at {} expected {}, got {}", to_string(coordinates(actual.shape, i)),
                            describe(actual.dtype, wanted[i]), describe(actual.dtype, got[i]));
  }
  if (differences == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << differences << " elements of " << describe(actual.spec()) << " differ" << examples;
}

testing::AssertionResult same_bits(const std::vector<Tensor>& expected,
                                   const std::vector<Tensor>& actual) {
  if (expected.size() != actual.size()) {
    return testing::AssertionFailure()
           << "expected " << expected.size() << " results, got " << actual.size();
  }
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (const auto same = same_bits(expected[i], actual[i]); !same) {
      return testing::AssertionFailure() << "result " << i << ": " << same.message();
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult fails_with(ErrorKind kind, std::string_view words,
                                    const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    const bool has_words = std::string_view(error.what()).find(words) != std::string_view::npos;
    if (error.kind() == kind && has_words) return testing::AssertionSuccess();
    return testing::AssertionFailure() << fmt::format(
               R"(expected kind {} and "{}", got kind {} and "{}")", static_cast<int>(kind), words,
               static_cast<int>(error.kind()), error.what());
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace treefold::test
