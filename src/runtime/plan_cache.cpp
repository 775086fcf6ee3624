#include "runtime/plan_cache.hpp"

#include <atomic>
#include <utility>

namespace treefold::runtime {
namespace {

/// A cache that finds another value here than at its last look-up empties itself.
std::atomic<unsigned> current_epoch{0};

}  // namespace

void forget_plans() { current_epoch.fetch_add(1, std::memory_order_release); }

PlanCache& PlanCache::of_this_thread() {
  thread_local PlanCache cache;
  return cache;
}

std::shared_ptr<const void> PlanCache::find(std::string_view key) {
  const unsigned epoch = current_epoch.load(std::memory_order_acquire);
  if (std::exchange(epoch_, epoch) != epoch) {
    index_.clear();
    entries_.clear();
  }
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->plan;
}

void PlanCache::add(std::string key, std::shared_ptr<const void> plan) {
  if (index_.contains(key)) return;
  if (entries_.size() == capacity) {
    index_.erase(entries_.back().key);
    entries_.pop_back();
  }
  entries_.push_front({std::move(key), std::move(plan)});
  index_.emplace(entries_.front().key, entries_.begin());
}

}  // namespace treefold::runtime
