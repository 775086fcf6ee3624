#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "workload.hpp"

namespace bench {

/// Reduces a dense input into a dense output.
using Kernel = std::function<void(const void* input, void* output)>;

/// What differs between benchmarking the CPU and a GPU.
class Machine {
 public:
  virtual ~Machine() = default;

  /// Where all work must be queued.
  virtual treefold::Stream stream() const = 0;

  /// The median time that the device takes over `work`.
  virtual double seconds(const std::function<void()>& work) = 0;

  /// The best bytes per second that any of several loops reaches when it only reads `buffer`.
  virtual double read_ceiling(const treefold::TensorView& buffer) = 0;

  virtual std::string_view peer_name() const = 0;

  /// Empty if the peer cannot run the workload.
  virtual Kernel peer(const Workload& workload) = 0;
};

std::unique_ptr<Machine> make_cpu_machine(int threads);
std::unique_ptr<Machine> make_cuda_machine(treefold::Device device);

/// Calls `sample` once to warm up, and returns the median of several more calls.
inline double median_of(const std::function<double()>& sample) {
  sample();
  std::vector<double> samples(5);
  std::ranges::generate(samples, sample);
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

}  // namespace bench
