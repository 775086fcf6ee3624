#include "backend/gpu/topk/passes.hpp"

#include <algorithm>

#include "core/integers.hpp"

namespace treefold::gpu {
namespace {

using Kind = TopKPass::Kind;
using Source = TopKPass::Source;

/// The numbers behind the choice of passes. They were measured on an H100.
struct TopKPolicy {
  std::int64_t threads = 256;
  std::int64_t min_threads = 32;
  std::int64_t max_ranked_length = 16;  ///< Up to here, comparing all pairs beats a sort.
  int max_sorted_entries = 2048;        ///< That one block sorts in shared memory.
  /// Of the entries that a thread holds. Other vendors have fewer registers, and slower compilers.
  int cuda_thread_bytes = 128;
  int other_thread_bytes = 64;
  std::int64_t filter_items = 8;  ///< Entries for each thread that a filtering block aims at.
  /// A row needs so many elements for each one that is kept to repay a pass over groups. A radix
  /// pass would gather the groups' members once for each digit, so it needs far more.
  std::int64_t filter_group_ratio = 16;
  std::int64_t radix_group_ratio = 4096;
  std::int64_t min_radix_span = 1 << 15;
  std::int64_t radix_span_per_k = 8;  ///< So that a radix pass drops most of its span.
  std::int64_t radix_items = 16;      ///< The fewest entries for each of its threads.
  std::int64_t merged_runs = 4;       ///< That one pass merges into one.
};
constexpr TopKPolicy policy{};
constexpr std::int64_t max_radix_span = std::int64_t{1} << 31;  // Its counters have 32 bits.

class Planner {
 public:
  Planner(const graph::TopKTask& task, const Capabilities& limits)
      : k_(task.k),
        length_(task.layout.length),
        max_threads_(limits.max_block_threads),
        threads_(std::min(policy.threads, max_threads_)),
        capacity_(floor_pow2(std::min(policy.max_sorted_entries,
                                      limits.max_shared_bytes / topk_entry_bytes(task) - 1))),
        items_((limits.dialect == Dialect::Cuda ? policy.cuda_thread_bytes
                                                : policy.other_thread_bytes) /
               topk_entry_bytes(task)) {}

  std::vector<TopKPass> plan() && {
    const TopKPass whole = select(length_);
    if (whole.span >= length_ ||
        length_ / k_ < (whole.filters ? policy.filter_group_ratio : policy.radix_group_ratio)) {
      narrow(length_, Source::Input, 1);
      return std::move(passes_);
    }
    // This size makes the groups' bests and the members of k groups about as many.
    std::int64_t size = 1;
    while (size < max_topk_group_size && 2 * size * size <= length_ / k_) size *= 2;
    const std::int64_t groups = ceil_div(length_, size);
    passes_.push_back({.kind = Kind::Groups,
                       .source = Source::Input,
                       .count = length_,
                       .span = size,
                       .out_count = groups,
                       .group_size = size,
                       .threads = threads_,
                       .items = std::min(size, items_)});
    narrow(groups, Source::Entries, 1);
    narrow(k_ * size, Source::Groups, size);
    return std::move(passes_);
  }

 private:
  /// Adds the passes that leave the best k of `count` entries, sorted.
  void narrow(std::int64_t count, Source source, std::int64_t group_size) {
    TopKPass pass = for_unsorted(count);
    pass.source = source;
    pass.group_size = group_size;
    while (true) {
      const std::int64_t run = std::min(k_, pass.span);
      pass.out_count = pass.count / pass.span * run + std::min(k_, pass.count % pass.span);
      passes_.push_back(pass);
      if (pass.kind != Kind::Radix && pass.count <= pass.span) return;
      // A filter drops so much that the order of its runs is not worth keeping.
      const bool restarts = pass.kind == Kind::Radix || pass.filters;
      pass =
          restarts ? for_unsorted(pass.out_count) : merge(pass.out_count, run, policy.merged_runs);
    }
  }

  TopKPass for_unsorted(std::int64_t count) const {
    if (count <= policy.max_ranked_length) return merge(count, 1, count);
    const TopKPass sort = select(count);
    const std::int64_t span =
        std::max(policy.radix_span_per_k * std::min(k_, max_radix_span), policy.min_radix_span);
    if (sort.filters || count <= capacity_ || count - k_ < k_ / 2 || span > max_radix_span) {
      return sort;
    }
    return {.kind = Kind::Radix,
            .count = count,
            .span = span,
            .threads = std::min(max_threads_, floor_pow2(count / policy.radix_items)),
            .items = items_ / 2};
  }

  TopKPass select(std::int64_t count) const {
    const std::int64_t all = ceil_pow2(count);
    const std::int64_t k = ceil_pow2(k_);
    const std::int64_t few = std::min(
        std::max<std::int64_t>({all / policy.filter_items, 2 * k, policy.min_threads}), threads_);
    const bool filters = 2 * k <= few && all > 2 * few;
    const std::int64_t threads =
        filters ? few
                : std::min(std::max<std::int64_t>(std::min(all, capacity_) / 2, policy.min_threads),
                           max_threads_);
    const std::int64_t items =
        std::min({capacity_ / (filters ? k : threads), items_, ceil_div(all, threads)});
    return {.count = count,
            .span = threads * items,
            .threads = threads,
            .items = items,
            .filters = filters};
  }

  TopKPass merge(std::int64_t count, std::int64_t run, std::int64_t runs) const {
    return {
        .kind = Kind::Merge, .count = count, .run = run, .span = run * runs, .threads = threads_};
  }

  std::int64_t k_;
  std::int64_t length_;
  std::int64_t max_threads_;
  std::int64_t threads_;
  std::int64_t capacity_;  ///< The most entries that a block sorts.
  std::int64_t items_;     ///< The most that a thread holds.
  std::vector<TopKPass> passes_;
};

}  // namespace

std::int64_t TopKPass::blocks(std::int64_t rows) const {
  if (kind == Kind::Select || kind == Kind::Radix) return rows * ceil_div(count, span);
  return ceil_div(rows * (kind == Kind::Groups ? out_count : count), threads);
}

int topk_entry_bytes(const graph::TopKTask& task) {
  // Groups reach a little past the row's end, so its length leaves them room.
  return task.layout.length <= std::int64_t{1} << 31 && size_of(task.type) <= 4 ? 8 : 16;
}

std::vector<TopKPass> plan_topk(const graph::TopKTask& task, const Capabilities& limits) {
  return Planner(task, limits).plan();
}

}  // namespace treefold::gpu
