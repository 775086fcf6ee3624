#pragma once

#include <functional>

#include "backend/cuda/api.hpp"
#include "backend/cuda/context.hpp"
#include "treefold/device.hpp"

namespace treefold::test {

/// A stream of cuda:0 and a graph captured from it, in the strictest mode.
class CudaCapture {
 public:
  CudaCapture() { call("cuStreamCreate", &stream_.handle, 1U); }
  ~CudaCapture() {
    if (graph_ != nullptr) call("cuGraphExecDestroy", graph_);
    call("cuStreamDestroy_v2", stream_.handle);
  }
  CudaCapture(const CudaCapture&) = delete;
  CudaCapture& operator=(const CudaCapture&) = delete;

  Stream stream() const { return stream_; }

  void record(const std::function<void()>& work) {
    call("cuStreamBeginCapture_v2", stream_.handle, 0);
    work();
    cuda::Handle recorded = nullptr;
    call("cuStreamEndCapture", stream_.handle, &recorded);
    call("cuGraphInstantiateWithFlags", &graph_, recorded, 0ULL);
    call("cuGraphDestroy", recorded);
  }

  void replay() const { call("cuGraphLaunch", graph_, stream_.handle); }

 private:
  template <typename... Args>
  void call(const char* name, Args... args) const {
    const cuda::ContextScope scope(context_);
    cuda::Status (*function)(Args...) = cuda::api().library[name];
    cuda::check(function(args...), name);
  }

  cuda::Context context_{0};
  Stream stream_;
  cuda::Handle graph_ = nullptr;
};

}  // namespace treefold::test
