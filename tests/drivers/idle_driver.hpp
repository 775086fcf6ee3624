#pragma once

#include <mutex>
#include <set>
#include <string>

#include "backend/gpu/driver.hpp"

namespace treefold::test {

/// A Hopper GPU whose kernels do nothing, so that its tensor cores give wrong answers.
class IdleDriver final : public gpu::Driver {
 public:
  const DeviceInfo& info() const override { return info_; }
  const gpu::Capabilities& capabilities() const override { return capabilities_; }
  std::size_t kernels() const { return sources_.size(); }

  std::shared_ptr<const gpu::Kernel> compile(const std::string& source,
                                             const std::string&) override {
    const std::scoped_lock lock(mutex_);
    sources_.insert(source);
    return std::make_shared<IdleKernel>();
  }
  gpu::TensorMap map_tensor(const gpu::BoxedTensor&, void*) const override { return {}; }
  std::shared_ptr<void> allocate(std::size_t, Stream) override { return nullptr; }
  void copy(void*, const void*, std::size_t, backend::Direction, Stream) override {}
  void synchronize(Stream) override {}
  bool is_capturing(Stream) override { return false; }
  double time(const std::function<void()>&, Stream) override { return 0; }

 private:
  struct IdleKernel final : gpu::Kernel {
    void launch(const gpu::Launch&, std::span<void* const>, std::span<const std::byte>,
                Stream) const override {}
  };

  DeviceInfo info_{.device = {DeviceKind::Cuda, 60}, .compute_units = 132};
  gpu::Capabilities capabilities_{.has_wgmma = true};
  std::mutex mutex_;
  std::set<std::string> sources_;
};

}  // namespace treefold::test
