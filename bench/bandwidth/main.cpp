// Times large float sums and means against the speed of only reading memory, and against a peer.
#include <fmt/core.h>

#include <cmath>
#include <cstdio>
#include <exception>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>

#include "machine.hpp"
#include "treefold/treefold.hpp"

namespace bench {

namespace {

using treefold::DType;
using treefold::Tensor;
using treefold::TensorView;

constexpr std::int64_t min_input_bytes = 100'000'000;
constexpr std::int64_t min_pool_bytes = std::int64_t{1} << 30;

// Each 16 bits have a random sign and the top exponent bits 0111'1, so the pool holds normal
// numbers below 2 whichever float type reads it.
Tensor make_pool(std::int64_t bytes, treefold::Device device, treefold::Stream stream) {
  const Tensor pool = Tensor::empty({DType::UInt64, {(bytes + 7) / 8}});
  std::uint64_t state = 1;
  for (std::uint64_t& word : std::span(pool.data<std::uint64_t>(), pool.view().size())) {
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    word = (state & 0x83ff'83ff'83ff'83ff) | 0x3c00'3c00'3c00'3c00;
  }
  return device == pool.device() ? pool : treefold::copy_to(pool, device, stream);
}

// Throws unless the peer computed what Treefold did, give or take its order of addition.
void check_agreement(const Tensor& ours, const Tensor& theirs, treefold::Stream stream) {
  const auto on_host = [&](const Tensor& result) {
    return treefold::sum(treefold::copy_to(result, {}, stream),
                         {.axes = treefold::Axes::none(), .dtype = DType::Float64});
  };
  const Tensor a = on_host(ours);
  const Tensor b = on_host(theirs);
  double difference = 0;
  double magnitude = 0;
  for (std::int64_t i = 0; i < a.view().size(); ++i) {
    difference += std::abs(a.data<double>()[i] - b.data<double>()[i]);
    magnitude += std::abs(a.data<double>()[i]);
  }
  if (!(difference <= 0.02 * magnitude)) {
    throw std::runtime_error(
        fmt::format("the peer's result is off by {:.3g} of Treefold's", difference / magnitude));
  }
}

struct Measurement {
  double ours = 0;  ///< Bytes read and written per second.
  std::optional<double> peer;
  std::int64_t workspace_bytes = 0;
};

Measurement measure(Machine& machine, const Workload& workload, const Tensor& pool) {
  const treefold::Stream stream = machine.stream();
  const treefold::Plan plan =
      treefold::prepare(workload.op,
                        TensorView::contiguous(pool.data(), workload.input.dtype,
                                               workload.input.shape, pool.device()),
                        {.axes = workload.axes, .stream = stream, .tune = treefold::TuneMode::Off});
  const treefold::TensorSpec result = plan.results().front();

  // Inputs rotate through the pool, so that none is still in a cache when its turn comes again.
  const std::int64_t spacing = (workload.input.bytes() + 255) / 256 * 256;
  const std::int64_t inputs = std::max<std::int64_t>(1, pool.view().spec().bytes() / spacing);
  const auto bandwidth = [&](const Kernel& kernel, const Tensor& output) {
    const double seconds = machine.seconds([&] {
      for (std::int64_t i = 0; i < inputs; ++i) {
        kernel(pool.data<char>() + i * spacing, output.data());
      }
    });
    return static_cast<double>(inputs * (workload.input.bytes() + result.bytes())) / seconds;
  };

  Measurement measurement{.workspace_bytes = static_cast<std::int64_t>(plan.workspace_bytes())};
  const Tensor workspace =
      Tensor::empty({DType::UInt8, {measurement.workspace_bytes}}, pool.device(), stream);
  const Tensor ours = Tensor::empty(result, pool.device(), stream);
  measurement.ours =
      bandwidth([&](const void* input,
                    void* output) { plan.run({input}, {output}, workspace.data(), stream); },
                ours);
  if (const Kernel peer = machine.peer(workload)) {
    const Tensor theirs = Tensor::empty(result, pool.device(), stream);
    measurement.peer = bandwidth(peer, theirs);
    check_agreement(ours, theirs, stream);
  }
  return measurement;
}

class GeometricMean {
 public:
  void add(double value) {
    logs_ += std::log(value);
    ++count_;
  }
  std::string as_percentage() const {
    return fmt::format("{:.1f}% over {} cases", 100 * std::exp(logs_ / count_), count_);
  }

 private:
  double logs_ = 0;
  int count_ = 0;
};

void run(treefold::Device device, const std::string& path) {
  const treefold::DeviceInfo info = treefold::device_info(device);
  if (device.kind == treefold::DeviceKind::OpenCl) {
    throw std::runtime_error("the benchmark runs on cpu or cuda, not " + to_string(device));
  }
  const bool gpu = device.kind == treefold::DeviceKind::Cuda;
  const auto machine = gpu ? make_cuda_machine(device) : make_cpu_machine(treefold::num_threads());
  const std::vector<Workload> workloads = read_float_sums(path, gpu, min_input_bytes);
  std::int64_t pool_bytes = min_pool_bytes;
  for (const Workload& each : workloads) pool_bytes = std::max(pool_bytes, each.input.bytes());
  const Tensor pool = make_pool(pool_bytes, device, machine->stream());

  fmt::print("{} ({}){}; GB/s\n\n", info.name, info.architecture,
             gpu ? "" : fmt::format(", {} threads", treefold::num_threads()));
  fmt::print("| Case | Ceiling | Treefold | Share | {} | Workspace, bytes | Of the input |\n",
             machine->peer_name());
  fmt::print("|---|--:|--:|--:|--:|--:|--:|\n");
  GeometricMean our_share;
  GeometricMean peer_share;
  for (const Workload& workload : workloads) {
    // A shared host's bandwidth drifts, so each case has a ceiling taken next to it.
    const double ceiling = machine->read_ceiling(pool);
    const auto [ours, peer, workspace_bytes] = measure(*machine, workload, pool);
    our_share.add(ours / ceiling);
    if (peer) peer_share.add(*peer / ceiling);
    fmt::print("| {} | {:.1f} | {:.1f} | {:.1f}% | {} | {} | {:.3f}% |\n", workload.name(),
               ceiling * 1e-9, ours * 1e-9, 100 * ours / ceiling,
               peer ? fmt::format("{:.1f}", *peer * 1e-9) : "", workspace_bytes,
               100.0 * workspace_bytes / workload.input.bytes());
    std::fflush(stdout);
  }
  fmt::print("\nGeometric mean share of the ceiling: Treefold {}; {} {}.\n",
             our_share.as_percentage(), machine->peer_name(), peer_share.as_percentage());
}

}  // namespace

}  // namespace bench

int main(int argc, char** argv) {
  if (argc > 3 || (argc > 1 && argv[1][0] == '-')) {
    fmt::print(stderr, "usage: {} [cpu|cuda[:N]] [WORKLOADS.jsonl]\n", argv[0]);
    return 2;
  }
  try {
    bench::run(treefold::parse_device(argc > 1 ? argv[1] : "cpu"),
               argc > 2 ? argv[2] : "bench/workloads.jsonl");
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: {}\n", argv[0], error.what());
    return 2;
  }
}
