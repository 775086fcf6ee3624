#include "runtime/plan_cache.hpp"

#include <atomic>
#include <bit>
#include <cstring>

#include "core/memory.hpp"
#include "runtime/call_inputs.hpp"
#include "runtime/prepared_task.hpp"

namespace treefold::runtime {
namespace {

constexpr std::size_t max_plans = 1024;

std::atomic<unsigned> current_epoch{0};

/// Writes everything that a plan depends on as bytes.
class KeyWriter {
 public:
  KeyWriter(Reduction op, const TensorView& x, const ReduceOptions& options) {
    put(op, x, options.axes.list(), options.keepdims, options.dtype, options.accumulate,
        options.index_dtype, options.skip_nan, options.correction, options.ord, options.k,
        options.largest, options.eps, options.strategy, options.device, options.threads,
        options.tune, options.numerics);
    for (const auto member : optional_inputs) put(options.*member);
    for (const TensorView& out : options.out) put(out);
  }

  std::string_view bytes() const { return {bytes_.data(), size_}; }

 private:
  template <typename... Values>
  void put(const Values&... values) {
    (put_one(values), ...);
  }

  template <typename Scalar>
    requires std::is_scalar_v<Scalar>
  void put_one(Scalar value) {
    std::memcpy(&bytes_[size_], &value, sizeof value);
    size_ += sizeof value;
  }

  template <typename Value>
  void put_one(const std::optional<Value>& value) {
    put(value.has_value());
    if (value) put(*value);
  }

  void put_one(Device device) { put(device.kind, device.index); }
  void put_one(ReduceStrategy strategy) { put(strategy.use_planes, strategy.shared); }

  void put_one(const Dims& dims) {
    put(static_cast<char>(dims.size()));
    for (const std::int64_t value : dims) put(value);
  }

  void put_one(const TensorView& view) {
    const auto phase = static_cast<char>(std::bit_cast<std::uintptr_t>(view.data) % max_alignment);
    put(phase, view.dtype, view.shape, view.byte_strides, view.device, view.byte_swapped);
  }

  std::array<char, sizeof(ReduceOptions) + (1 + max_call_results) * sizeof(TensorView)> bytes_;
  std::size_t size_ = 0;
};

}  // namespace

void forget_plans() { current_epoch.fetch_add(1, std::memory_order_release); }

unsigned plan_epoch() { return current_epoch.load(std::memory_order_acquire); }

PlanCache& PlanCache::of_this_thread() {
  thread_local PlanCache cache;
  return cache;
}

const Plan* PlanCache::find(Reduction op, const TensorView& x, const ReduceOptions& options) {
  const unsigned epoch = plan_epoch();
  if (epoch != epoch_) plans_.clear();
  epoch_ = epoch;
  if (options.out.size() > max_call_results) return nullptr;  // A wrong call, with no key.
  key_ = KeyWriter(op, x, options).bytes();
  const auto found = plans_.find(key_);
  return found == plans_.end() ? nullptr : &found->second;
}

void PlanCache::add(Reduction op, const TensorView& x, const ReduceOptions& options,
                    const Plan& plan) {
  if (plans_.size() >= max_plans) plans_.clear();
  plans_.emplace(KeyWriter(op, x, options).bytes(), plan);
}

}  // namespace treefold::runtime
