#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "../cub_peer.hpp"
#include "machine.hpp"
#include "treefold/tensor.hpp"

namespace bench {

namespace {

void check(int status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA: ") +
                           cudaGetErrorString(static_cast<cudaError_t>(status)));
}

template <typename T>
using Handle = std::unique_ptr<T, cudaError_t (*)(T*)>;

template <typename T, typename Create>
Handle<T> make_handle(Create create, cudaError_t (*destroy)(T*)) {
  T* handle = nullptr;
  check(create(&handle));
  return {handle, destroy};
}

Handle<CUevent_st> make_event() {
  return make_handle([](cudaEvent_t* event) { return cudaEventCreate(event); }, cudaEventDestroy);
}

constexpr int block_threads = 512;

__device__ unsigned sink;

// The grid strides over tiles of `Loads` vectors a thread. `count` is a multiple of the tile.
template <int Loads>
__global__ void read_vectors(const uint4* __restrict__ vectors, std::int64_t count) {
  constexpr std::int64_t tile = block_threads * Loads;
  unsigned bits = 0;
  for (std::int64_t first = blockIdx.x * tile + threadIdx.x; first < count;
       first += gridDim.x * tile) {
#pragma unroll
    for (int load = 0; load < Loads; ++load) {
      const uint4 vector = vectors[first + load * block_threads];
      bits ^= vector.x ^ vector.y ^ vector.z ^ vector.w;
    }
  }
  // Hardly ever true, but the compiler cannot know that.
  if (bits == 0x9e3779b9U) sink = bits;
}

class CudaMachine final : public Machine {
 public:
  explicit CudaMachine(treefold::Device device)
      : device_(device),
        stream_(make_handle([](cudaStream_t* stream) { return cudaStreamCreate(stream); },
                            cudaStreamDestroy)) {}

  treefold::Stream stream() const override { return {stream_.get()}; }

  // Replays a graph of several rounds, so that no launch waits for the host.
  double seconds(const std::function<void()>& work) override {
    constexpr int rounds = 4;
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal));
    for (int round = 0; round < rounds; ++round) work();
    const auto graph =
        make_handle([&](cudaGraph_t* out) { return cudaStreamEndCapture(stream_.get(), out); },
                    cudaGraphDestroy);
    const auto replay =
        make_handle([&](cudaGraphExec_t* out) { return cudaGraphInstantiate(out, graph.get()); },
                    cudaGraphExecDestroy);
    const auto start = make_event();
    const auto end = make_event();
    return median_of([&] {
      check(cudaEventRecord(start.get(), stream_.get()));
      check(cudaGraphLaunch(replay.get(), stream_.get()));
      check(cudaEventRecord(end.get(), stream_.get()));
      check(cudaEventSynchronize(end.get()));
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()));
      return milliseconds * 1e-3 / rounds;
    });
  }

  double read_ceiling(const treefold::TensorView& buffer) override {
    return std::max({best_read<2>(buffer), best_read<4>(buffer), best_read<8>(buffer)});
  }

  std::string_view peer_name() const override { return "CUB"; }

  Kernel peer(const Workload& workload) override {
    const auto [lengths, first_is_reduced] = merge_axes(workload);
    if (lengths.size() != (first_is_reduced ? 1 : 2)) return {};
    const std::string op(to_string(workload.op));
    const std::string dtype(to_string(workload.input.dtype));
    const std::int64_t rows = first_is_reduced ? 1 : lengths[0];
    const std::int64_t length = lengths.back();

    CubCall query{op.c_str(), dtype.c_str(), rows, length};
    const int status = cub_reduce(&query);
    if (status == cub_unsupported) return {};
    check(status);
    const std::size_t bytes = query.workspace_bytes;
    const auto workspace = treefold::Tensor::empty(
        {treefold::DType::UInt8, {static_cast<std::int64_t>(bytes)}}, device_, stream());
    return [=, stream = stream_.get()](const void* input, void* output) {
      CubCall call{op.c_str(), dtype.c_str(),    rows,  length, input,
                   output,     workspace.data(), bytes, stream};
      check(cub_reduce(&call));
    };
  }

 private:
  // Tries a grid that just fills the device, and one with a block for every tile.
  template <int Loads>
  double best_read(const treefold::TensorView& buffer) {
    const std::int64_t tiles = buffer.spec().bytes() / (sizeof(uint4) * block_threads * Loads);
    const std::int64_t count = tiles * block_threads * Loads;
    const std::int64_t resident = treefold::device_info(device_).compute_units * 4;
    double best = 0;
    for (const std::int64_t blocks : {resident, tiles}) {
      const double time = seconds([&] {
        read_vectors<Loads><<<static_cast<unsigned>(blocks), block_threads, 0, stream_.get()>>>(
            static_cast<const uint4*>(buffer.data), count);
        check(cudaGetLastError());
      });
      best = std::max(best, static_cast<double>(count * sizeof(uint4)) / time);
    }
    return best;
  }

  treefold::Device device_;
  Handle<CUstream_st> stream_;
};

}  // namespace

std::unique_ptr<Machine> make_cuda_machine(treefold::Device device) {
  check(cudaSetDevice(device.index));
  return std::make_unique<CudaMachine>(device);
}

}  // namespace bench
