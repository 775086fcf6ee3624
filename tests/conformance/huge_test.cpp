// Lengths and offsets beyond 2^32. Smoke coverage leaves them out.
#include <gtest/gtest.h>

#include "suite.hpp"
#include "support/compare.hpp"
#include "support/coverage.hpp"
#include "support/devices.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

constexpr std::int64_t two_to_32 = 1LL << 32;

class Huge : public testing::Test {
 protected:
  void SetUp() override {
    if (coverage() == Coverage::Smoke) GTEST_SKIP() << "too slow for smoke coverage";
  }

  /// OpenCL may be a processor with far slower kernels, so it waits for full coverage.
  static std::vector<Device> fast_devices() {
    std::vector<Device> list = test_devices();
    if (coverage() != Coverage::Full) {
      std::erase_if(list, [](Device device) { return device.kind == DeviceKind::OpenCl; });
    }
    return list;
  }
};

TEST_F(Huge, CountsEveryElement) {
  for (const Device device : fast_devices()) {
    const Tensor one = place(vector_of(DType::UInt8, {1}), device);
    EXPECT_TRUE(same_bits(from_numbers({DType::UInt64, {}}, {two_to_32 + 3}),
                          sum(one.view().broadcast_to({two_to_32 + 3}))))
        << name_of(device);
  }
}

TEST_F(Huge, FindsALateIndex) {
  constexpr std::int64_t side = 1 << 16;
  std::vector<Number> values(side + 2);
  values.back() = 1;
  for (const Device device : fast_devices()) {
    const Tensor column = place(from_numbers({DType::Float32, {side + 2, 1}}, values), device);
    EXPECT_TRUE(same_bits(from_numbers({DType::Int64, {}}, {two_to_32 + side}),
                          argmax(column.view().broadcast_to({side + 2, side}))))
        << name_of(device);
  }
}

TEST_F(Huge, StepsBetweenDistantRows) {
  for (const Device device : fast_devices()) {
    // Only two pages are ever touched.
    const Tensor memory = Tensor::empty({DType::UInt8, {two_to_32 + 2}}, device);
    copy(vector_of(DType::UInt8, {1, 2}), memory.view().slice(0, 0, 2));
    copy(vector_of(DType::UInt8, {10, 20}), memory.view().slice(0, two_to_32, 2));
    const auto x = TensorView::strided(memory.data(), DType::UInt8, {2, 2}, {two_to_32, 1}, device);
    for (const ReduceStrategy strategy : strategies_of(device)) {
      SCOPED_TRACE(name_of(device) + " " + std::string(to_string(strategy)));
      EXPECT_TRUE(
          same_bits(vector_of(DType::UInt64, {11, 22}), sum(x, {.axes = 0, .strategy = strategy})));
      EXPECT_TRUE(
          same_bits(vector_of(DType::UInt64, {3, 30}), sum(x, {.axes = 1, .strategy = strategy})));
    }
  }
}

}  // namespace
}  // namespace treefold::test
