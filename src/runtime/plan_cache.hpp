// Remembers each thread's recent plans, of calls, programs and collectives alike, so that repeating
// one costs a look-up and no lock.
#pragma once

#include <bit>
#include <cstring>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>

#include "core/memory.hpp"
#include "runtime/steps.hpp"

namespace treefold::runtime {

/// Makes every thread forget its plans, after a change to what they were chosen from.
void forget_plans();

/// The first entry of every key. Each kind of plan has a type of its own.
enum class PlanOf : std::uint8_t {
  Call,
  Gradients,
  Many,
  Program,
  Segments,
  Shard,
  StateForm,
  Piece,
  Join,
  Finish,
  ExactStates,
  ExactMerge,
  ShardedCall,
  RankFold,
};

/// Everything that a plan depends on, as bytes.
class PlanKey {
 public:
  std::string_view bytes() const { return {buffer_.data(), size_}; }
  void clear() { size_ = 0; }

  template <typename Scalar>
    requires std::is_scalar_v<Scalar>
  void add(Scalar value) {
    write(&value, sizeof value);
  }

  template <typename Value>
  void add(const std::optional<Value>& value) {
    add(value.has_value());
    if (value) add(*value);
  }

  void add(const Axes& axes) { add(axes.list()); }
  void add(ReduceStrategy strategy) { add(std::hash<ReduceStrategy>()(strategy)); }

  void add(Device device) {
    add(device.kind);
    add(device.index);
  }

  /// All but the stream and the name.
  void add(const ExecutionOptions& execution) {
    add(execution.device);
    add(execution.strategy);
    add(execution.threads);
    add(execution.tune);
  }

  void add(const Dims& dims) {
    add(static_cast<char>(dims.size()));
    for (const std::int64_t value : dims) add(value);
  }

  /// Of its address, only the alignment counts.
  void add(const TensorView& view) {
    add(static_cast<char>(std::bit_cast<std::uintptr_t>(view.data) % max_alignment));
    add(view.dtype);
    add(view.shape);
    add(view.byte_strides);
    add(view.device);
    add(view.byte_swapped);
  }

 private:
  /// Inlined, the copy is one move. As a call it takes a fifth of a small reduction's time.
  [[gnu::always_inline]] void write(const void* data, std::size_t bytes) {
    if (size_ + bytes > buffer_.size()) [[unlikely]]
      buffer_.resize(2 * (size_ + bytes));
    std::memcpy(&buffer_[size_], data, bytes);
    size_ += bytes;
  }

  std::string buffer_;  ///< Only ever grows, so that a look-up allocates nothing.
  std::size_t size_ = 0;
};

/// When it is full, the plan that was used least recently goes.
class PlanCache {
 public:
  static constexpr std::size_t capacity = 4096;

  static PlanCache& of_this_thread();

  /// The plan for the key that `write_key(PlanKey&)` writes. If there is none, `make()` gives a
  /// `shared_ptr` to it, and it is kept unless it says that it `is_provisional()`.
  template <typename WriteKey, typename Make,
            typename Plan = const typename std::invoke_result_t<Make>::element_type>
  std::shared_ptr<Plan> get(WriteKey write_key, Make make) {
    key_.clear();
    write_key(key_);
    if (std::shared_ptr<const void> known = find(key_.bytes())) {
      return std::static_pointer_cast<Plan>(std::move(known));
    }
    std::string key(key_.bytes());  // Making one plan may ask for others.
    std::shared_ptr<Plan> made = make();
    if constexpr (requires { made->is_provisional(); }) {
      if (made->is_provisional()) return made;
    }
    add(std::move(key), made);
    return made;
  }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const void> plan;
  };

  std::shared_ptr<const void> find(std::string_view key);
  void add(std::string key, std::shared_ptr<const void> plan);

  std::list<Entry> entries_;  ///< The most recently used comes first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> index_;
  PlanKey key_;
  unsigned epoch_ = 0;
};

}  // namespace treefold::runtime
