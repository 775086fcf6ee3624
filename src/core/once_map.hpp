#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace treefold {

/// Values that are slow to make and never dropped. Threads that ask for one key wait for the first
/// of them; other keys are made meanwhile. If making a value throws, the next caller tries again.
template <typename Value>
class OnceMap {
 public:
  template <typename Make>
  const Value& get(const std::string& key, Make&& make) {
    std::unique_lock map_lock(mutex_);
    Slot& slot = slots_[key];
    map_lock.unlock();

    const std::scoped_lock lock(slot.mutex);
    if (!slot.value) slot.value.emplace(make());
    return *slot.value;
  }

 private:
  struct Slot {
    std::mutex mutex;
    std::optional<Value> value;
  };

  std::mutex mutex_;
  std::map<std::string, Slot> slots_;
};

}  // namespace treefold
