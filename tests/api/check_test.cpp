#include "treefold/check.hpp"

#include <gtest/gtest.h>

#include "backend/cpu/cpu.hpp"
#include "runtime/devices.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"

namespace treefold::test {
namespace {

/// The CPU with a fault: it folds each row from its end.
class Backwards final : public backend::Backend {
 public:
  const DeviceInfo& info() const override { return cpu_.info(); }
  backend::Memory& memory() override { return cpu_.memory(); }
  std::span<const backend::TuningConfig> configs() const override { return cpu_.configs(); }
  std::uint64_t checksum() const override { return 0; }
  std::optional<backend::Schedule> schedule(const graph::Task& task,
                                            const backend::TuningConfig& config) const override {
    return cpu_.schedule(task, config);
  }
  std::unique_ptr<backend::Executable> compile(const graph::Task& task,
                                               const backend::TuningConfig& config) override {
    if (task.as<graph::FoldTask>() == nullptr) return cpu_.compile(task, config);
    auto reversed = *task.as<graph::FoldTask>();
    for (graph::Operand& operand : reversed.layout.operands) {
      operand.offset += (reversed.layout.length - 1) * operand.reduced_strides[0];
      operand.reduced_strides[0] *= -1;
      operand.alignment = 1;
    }
    return cpu_.compile(reversed, config);
  }

 private:
  backend::Backend& cpu_ = cpu::backend();
};

TEST(Check, PassesOnEveryDevice) {
  for (const Device device : test_devices()) {
    const std::vector<CheckResult> results = check_device(device);
    EXPECT_GE(results.size(), 11);
    for (const CheckResult& result : results)
      EXPECT_EQ(result.failure, "") << result.name << " on " << name_of(device);
  }
}

TEST(Check, FindsAWrongOrder) {
  const Device faulty{DeviceKind::OpenCl, 62};
  runtime::install_backend(faulty, std::make_unique<Backwards>());
  for (const CheckResult& result : check_device(faulty)) {
    if (result.name.starts_with("order")) {
      EXPECT_NE(result.failure.find("sum of float32 gave bits"), std::string::npos) << result.name;
    } else if (result.name == "64-bit integers") {
      EXPECT_EQ(result.failure, "");
    }
  }
}

TEST(Check, RefusesAMissingDevice) {
  EXPECT_TRUE(
      fails_with(ErrorKind::Unavailable, "cuda", [] { check_device({DeviceKind::Cuda, 40}); }));
}

}  // namespace
}  // namespace treefold::test
