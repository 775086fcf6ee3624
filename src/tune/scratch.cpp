#include "tune/scratch.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>

#include "core/integers.hpp"
#include "core/memory.hpp"
#include "tune/policy.hpp"

namespace treefold::tune {
namespace {

using backend::Direction;

/// Copies of an operand start at multiples of this, so all cross cache lines in the same places.
constexpr std::int64_t copy_alignment = 256;

std::int64_t scratch_limit(const DeviceInfo& device) {
  const ScratchPolicy& policy = scratch_policy;
  const bool is_cuda = device.device.kind == DeviceKind::Cuda;
  return std::clamp<std::int64_t>(device.memory_bytes / policy.memory_divisor, policy.min_bytes,
                                  is_cuda ? policy.max_cuda_bytes : policy.max_other_bytes);
}

/// Floats lie between 1/8 and 16 in magnitude, so that the order of a sum shows in its bits.
/// Integers are small, so that they can serve as ids.
std::uint64_t random_element(DType type, std::uint64_t noise) {
  if (!is_float(type)) return noise % (type == DType::Bool ? 2 : 100);
  const int fraction = dtype_info(type).fraction_bits;
  const int sign = 8 * size_of(type) - 1;
  const std::uint64_t bias = (1ULL << (sign - fraction - 1)) - 1;
  const std::uint64_t exponent = bias - 3 + (noise >> 56) % 7;
  return (noise >> 55 & 1) << sign | exponent << fraction | (noise & ((1ULL << fraction) - 1));
}

std::vector<std::byte> random_pattern(const TensorView& view, int seed) {
  constexpr std::size_t period = 65521;  // A prime, so that rows seldom repeat.
  const auto size = static_cast<std::size_t>(size_of(view.dtype));
  std::mt19937_64 random(seed);
  std::vector<std::byte> pattern(period * size);
  for (std::size_t at = 0; at < pattern.size(); at += size) {
    const std::uint64_t bits = random_element(view.dtype, random());
    std::memcpy(&pattern[at], &bits, size);
    if (view.byte_swapped) std::ranges::reverse(std::span(pattern).subspan(at, size));
  }
  return pattern;
}

/// Compiles a graph that folds dense inputs of `bytes` each to one value.
std::unique_ptr<backend::Executable> compile_flat(backend::Backend& backend,
                                                  const graph::Graph& graph, std::int64_t bytes) {
  const Dims shape{bytes / size_of(graph.operand_type(0))};
  std::vector views(graph.inputs().size(),
                    TensorView::contiguous(nullptr, graph.operand_type(0), shape));
  views.push_back(TensorView::contiguous(nullptr, graph[graph.outputs()[0].value].type, {1}));
  return backend.compile(graph::make_fold_task(graph, shape, every_axis(1), views), {});
}

graph::Graph all_equal_graph() {
  graph::Graph graph;
  const graph::Value a = graph.input(DType::UInt32);
  const graph::Value b = graph.input(DType::UInt32);
  graph.output(graph.fold(graph::Combiner::Min, graph.map(graph::Op::Equal, a, b)));
  return graph;
}

graph::Graph sum_graph() {
  graph::Graph graph;
  graph.output(graph.fold(graph::Combiner::Add, graph.input(DType::Float32)));
  return graph;
}

std::int64_t elements_per_byte(const DeviceInfo& device) {
  return device.device.kind == DeviceKind::Cuda ? scratch_policy.cuda_elements_per_byte : 1;
}

}  // namespace

Scratch::Scratch(backend::Backend& backend, const graph::Task& real, Stream stream)
    : backend_(backend),
      stream_(stream),
      layout_(make_scratch_layout(real, scratch_limit(backend.info()),
                                  elements_per_byte(backend.info()))),
      // A tensor that fits the cache with room to spare has most likely just been written there.
      cold_(bytes_moved(real.info()) >
            backend.info().cache_bytes / scratch_policy.warm_cache_divisor) {
  if (cold_) {
    const std::int64_t bytes = std::reduce(layout_.bytes.begin(), layout_.bytes.end());
    const std::int64_t wanted =
        ceil_div(scratch_policy.cold_cache_multiple * backend.info().cache_bytes, bytes);
    copies_ = std::max<std::int64_t>(1, std::min(wanted, scratch_limit(backend.info()) / bytes));
  }
  for (int i = 0; i < std::ssize(layout_.views); ++i) {
    const std::int64_t bytes = bytes_of_copies(i);
    buffers_.push_back(allocate(bytes));
    fill(buffers_[i].get(), bytes, random_pattern(layout_.views[i], i));
  }
}

std::vector<Tensor> Scratch::run(const backend::Executable& executable) const {
  static const std::vector poison(64 << 10, std::byte{0xa5});
  const std::vector<void*> pointers = operands(0);
  std::vector<Tensor> outputs;
  for (int i = first_output(); i < std::ssize(buffers_); ++i) {
    fill(buffer(i, 0), layout_.bytes[i], poison);
    TensorView view = layout_.views[i];
    view.data = pointers[i];
    view.device = backend_.info().device;
    outputs.emplace_back(buffers_[i], view);
  }
  executable.run(pointers, workspace_for(executable).get(), stream_);
  return outputs;
}

void Scratch::compile_checks() {
  for (int i = first_output(); i < std::ssize(buffers_); ++i) {
    references_.push_back({nullptr, compile_flat(backend_, all_equal_graph(), layout_.bytes[i])});
  }
  // A plain sum bounds the time only on a GPU. On a CPU the right tiles beat a default sum by far,
  // and trying all candidates costs little.
  if (!cold_ || backend_.info().device.kind == DeviceKind::Cpu) return;
  sum_ = compile_flat(backend_, sum_graph(), bytes_of_copies(layout_.info.main));
}

void Scratch::set_reference(const backend::Executable& executable) {
  run(executable);
  int operand = first_output();
  for (Reference& reference : references_) {
    const std::int64_t bytes = layout_.bytes[operand];
    reference.bytes = allocate(bytes);
    backend_.memory().copy(reference.bytes.get(), buffer(operand++, 0), bytes, Direction::OnDevice,
                           stream_);
  }
}

bool Scratch::agrees(const backend::Executable& executable) const {
  run(executable);
  const std::shared_ptr<void> verdict = allocate(1);
  int operand = first_output();
  for (const auto& [expected, compare] : references_) {
    compare->run(std::array{expected.get(), buffer(operand++, 0), verdict.get()},
                 workspace_for(*compare).get(), stream_);
    char equal = 0;
    backend_.memory().copy(&equal, verdict.get(), 1, Direction::ToHost, stream_);
    if (equal == 0) return false;
  }
  return true;
}

double Scratch::time(const backend::Executable& executable, int repeats) {
  const std::shared_ptr<void> workspace = workspace_for(executable);
  std::vector<std::vector<void*>> pointers;
  for (std::int64_t copy = 0; copy < copies_; ++copy) pointers.push_back(operands(copy));
  const auto run_next = [&] {
    executable.run(pointers[++turn_ % copies_], workspace.get(), stream_);
  };
  // Threads wake, and a GPU's queue fills, before the timer starts.
  for (int i = 0; i <= repeats / 2; ++i) run_next();
  const auto work = [&] {
    for (int i = 0; i < repeats; ++i) run_next();
  };
  return backend_.memory().time(work, stream_) / repeats;
}

double Scratch::floor_seconds() {
  if (!sum_) return 0;
  const int main = layout_.info.main;
  const std::int64_t bytes = bytes_of_copies(main);
  const std::shared_ptr<void> workspace = workspace_for(*sum_);
  const std::shared_ptr<void> total = allocate(sizeof(float));
  const auto work = [&] {
    sum_->run(std::array{buffer(main, 0), total.get()}, workspace.get(), stream_);
  };
  double best = std::numeric_limits<double>::infinity();
  for (int i = 0; i < timing_policy.floor_timings; ++i) {
    best = std::min(best, backend_.memory().time(work, stream_));
  }
  return best * static_cast<double>(bytes_moved(layout_.info)) / static_cast<double>(bytes);
}

std::shared_ptr<void> Scratch::allocate(std::int64_t bytes) const {
  return backend_.memory().allocate(bytes, stream_);
}

std::shared_ptr<void> Scratch::workspace_for(const backend::Executable& executable) const {
  const std::size_t bytes = executable.workspace_bytes();
  return bytes > 0 ? backend_.memory().allocate(bytes, stream_) : nullptr;
}

void Scratch::fill(void* to, std::int64_t bytes, const std::vector<std::byte>& pattern) const {
  std::int64_t done = std::min<std::int64_t>(bytes, std::ssize(pattern));
  backend_.memory().copy(to, pattern.data(), done, Direction::ToDevice, stream_);
  for (; done < bytes; done *= 2) {
    backend_.memory().copy(advance(to, done), to, std::min(done, bytes - done), Direction::OnDevice,
                           stream_);
  }
}

std::int64_t Scratch::bytes_of_copies(int operand) const {
  return copies_ * round_up(layout_.bytes[operand], copy_alignment);
}

void* Scratch::buffer(int operand, std::int64_t copy) const {
  return advance(buffers_[operand].get(), copy * round_up(layout_.bytes[operand], copy_alignment));
}

std::vector<void*> Scratch::operands(std::int64_t copy) const {
  std::vector<void*> pointers;
  for (int i = 0; i < std::ssize(buffers_); ++i) {
    const auto offset = reinterpret_cast<std::intptr_t>(layout_.views[i].data);
    pointers.push_back(advance(buffer(i, copy), offset));
  }
  return pointers;
}

}  // namespace treefold::tune
