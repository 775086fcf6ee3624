#include "treefold/check.hpp"

#include <gtest/gtest.h>

#include "backend/cpu/cpu.hpp"
#include "runtime/backends.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"

namespace treefold::test {
namespace {

/// The CPU with a fault: it folds each row from its end.
class Backwards final : public backend::Backend {
 public:
  const DeviceInfo& info() const override { return cpu_.info(); }
  backend::Memory& memory() override { return cpu_.memory(); }
  std::span<const backend::Tactic> tactics() const override { return cpu_.tactics(); }
  std::uint64_t checksum() const override { return 0; }
  std::optional<backend::Schedule> schedule(const plan::Task& task,
                                            const backend::Tactic& tactic) const override {
    return cpu_.schedule(task, tactic);
  }
  std::unique_ptr<backend::Executable> compile(const plan::TopKTask& task,
                                               const backend::Tactic& tactic) override {
    return cpu_.compile(task, tactic);
  }
  std::unique_ptr<backend::Executable> compile(const plan::Task& task,
                                               const backend::Tactic& tactic) override {
    plan::Task reversed = task;
    for (plan::Operand& operand : reversed.layout.operands) {
      operand.offset += (task.layout.length - 1) * operand.reduced_strides[0];
      operand.reduced_strides[0] *= -1;
      operand.alignment = 1;
    }
    return cpu_.compile(reversed, tactic);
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
