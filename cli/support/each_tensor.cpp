#include "support/each_tensor.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <numeric>

#include "support/progress.hpp"

namespace treefold::cli {
namespace {

/// Besides its window, each thread keeps a few MiB of neighbouring pages resident.
constexpr int max_side_by_side = 16;

}  // namespace

std::int64_t total_bytes(std::span<const io::StoredTensor> tensors) {
  std::int64_t bytes = 0;
  for (const io::StoredTensor& tensor : tensors) bytes += tensor.spec().bytes();
  return bytes;
}

std::vector<std::optional<Error>> for_each_tensor(std::span<const io::StoredTensor> tensors,
                                                  int threads, const TensorWork& work) {
  set_num_threads(threads);
  const int team = std::min(num_threads(), max_side_by_side);
  const std::int64_t total = total_bytes(tensors);
  ProgressBar bar(total);
  std::mutex bar_mutex;
  std::vector<std::optional<Error>> errors(tensors.size());
  const auto visit = [&](std::size_t i, std::int64_t window_bytes) {
    const auto count = [&](std::int64_t bytes) {
      const std::lock_guard lock(bar_mutex);
      bar.advance(bytes, tensors[i].name());
    };
    try {
      work(i, {window_bytes, count});
    } catch (const Error& error) {
      errors[i] = error;
    }
  };

  // The largest go first, so that the threads end together.
  std::vector<std::size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  const auto bytes_of = [&](std::size_t i) { return tensors[i].spec().bytes(); };
  std::ranges::sort(order, std::greater{}, bytes_of);

  const std::int64_t window_bytes = WindowOptions{}.bytes;
  std::atomic<std::size_t> next = 0;
  while (next < order.size() && bytes_of(order[next]) > total / team) {
    visit(order[next++], window_bytes);
  }

  const auto visit_small = [&] {
    for (std::size_t i = next++; i < order.size(); i = next++) visit(order[i], window_bytes / team);
  };
  set_num_threads(1);
  std::vector<std::future<void>> helpers(
      std::min<std::size_t>(team - 1, (order.size() - next) / 2));
  for (auto& helper : helpers)
    helper = std::async(std::launch::async | std::launch::deferred, visit_small);
  visit_small();
  for (auto& helper : helpers) helper.get();
  set_num_threads(threads);
  return errors;
}

}  // namespace treefold::cli
