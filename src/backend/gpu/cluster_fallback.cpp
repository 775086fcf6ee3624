#include "backend/gpu/cluster_fallback.hpp"

#include <mutex>
#include <utility>

namespace treefold::gpu {
namespace {

class ClusterFallback final : public backend::Executable {
 public:
  ClusterFallback(Driver& driver, std::unique_ptr<Executable> usual, Compile compile_plain)
      : driver_(driver), usual_(std::move(usual)), compile_plain_(std::move(compile_plain)) {}

  backend::Schedule schedule() const override { return usual_->schedule(); }
  std::string source() const override { return usual_->source(); }
  std::size_t workspace_bytes() const override { return usual_->workspace_bytes(); }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    if (driver_.runs_clusters(stream)) return usual_->run(operands, workspace, stream);
    std::unique_lock lock(mutex_);
    if (!plain_) plain_ = compile_plain_();
    lock.unlock();
    std::shared_ptr<void> larger;
    if (plain_->workspace_bytes() > workspace_bytes()) {
      larger = driver_.allocate(plain_->workspace_bytes(), stream);
    }
    plain_->run(operands, larger ? larger.get() : workspace, stream);
  }

 private:
  Driver& driver_;
  std::unique_ptr<Executable> usual_;
  Compile compile_plain_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Executable> plain_;
};

}  // namespace

std::unique_ptr<backend::Executable> with_cluster_fallback(
    Driver& driver, std::unique_ptr<backend::Executable> usual, Compile compile_plain) {
  return std::make_unique<ClusterFallback>(driver, std::move(usual), std::move(compile_plain));
}

}  // namespace treefold::gpu
