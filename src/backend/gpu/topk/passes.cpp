#include "backend/gpu/topk/passes.hpp"

#include <algorithm>

#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold::gpu {
namespace {

using Kind = TopKPass::Kind;
using Source = TopKPass::Source;

/// The numbers behind the choice of passes. They were measured on an H100.
struct TopKPolicy {
  std::int64_t threads = 256;
  std::int64_t select_threads = 128;  ///< Smaller teams share a block of this size.
  /// One thread takes a span whose length times k is at most this, if it can hold it. Entries of 4
  /// bytes allow twice that, given `many_rows` to fill the device.
  std::int64_t max_lone_work = 256;
  std::int64_t many_rows = 32768;
  std::int64_t min_team = 8;  ///< Fewer threads would read too little of a row at once.
  std::int64_t max_sorted_entries = 2048;  ///< That one block sorts in shared memory.
  /// Of the entries that a thread holds. Other vendors have fewer registers, and slower compilers.
  int cuda_thread_bytes = 256;
  int other_thread_bytes = 64;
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

std::int64_t longest_vector(const graph::TopKTask& task) {
  const graph::Operand& x = task.layout.operands[0];
  const int size = size_of(task.type);
  if (x.reduced_strides[0] != size) return 1;
  return std::min<std::int64_t>(max_alignment / size, floor_pow2(task.layout.length));
}

class Planner {
 public:
  Planner(const graph::TopKTask& task, const Capabilities& limits)
      : k_(task.k),
        length_(task.layout.length),
        entry_bytes_(topk_entry_bytes(task)),
        lone_work_(policy.max_lone_work *
                   (entry_bytes_ == 4 && task.layout.rows >= policy.many_rows ? 2 : 1)),
        max_threads_(limits.max_block_threads),
        threads_(std::min(policy.threads, max_threads_)),
        shared_entries_(floor_pow2(limits.max_shared_bytes / entry_bytes_ - policy.select_threads)),
        capacity_(std::min(policy.max_sorted_entries, shared_entries_)),
        items_((limits.dialect == Dialect::Cuda ? policy.cuda_thread_bytes
                                                : policy.other_thread_bytes) /
               entry_bytes_),
        vector_(std::min(longest_vector(task), items_)) {}

  std::vector<TopKPass> plan() && {
    TopKPass whole = select(length_, vector_);
    // Filtering a short row in shorter vectors is far better than sorting it.
    if (whole.team > 1 && !whole.filters && vector_ > 2 && select(length_, 2).filters) {
      while (!whole.filters) whole = select(length_, whole.vector / 2);
    }
    if (whole.span >= length_ ||
        length_ / k_ < (whole.filters ? policy.filter_group_ratio : policy.radix_group_ratio)) {
      narrow(length_, Source::Input, 1, whole.vector);
      return std::move(passes_);
    }
    // This size makes the groups' bests and the members of k groups about as many.
    std::int64_t size = 1;
    while (size < max_topk_group_size && 2 * size * size <= length_ / k_) size *= 2;
    const std::int64_t groups = ceil_div(length_, size * topk_tile_groups) * topk_tile_groups;
    const std::int64_t vector = std::min(vector_, size);
    passes_.push_back({.kind = Kind::Groups,
                       .source = Source::Input,
                       .count = length_,
                       .span = size,
                       .out_count = groups,
                       .group_size = size,
                       .threads = threads_,
                       .items = std::min(size, items_),
                       .vector = vector});
    narrow(groups, Source::Entries, 1, 1);
    narrow(k_ * size, Source::Groups, size, vector);
    return std::move(passes_);
  }

 private:
  /// Adds the passes that leave the best k of `count` entries, sorted.
  void narrow(std::int64_t count, Source source, std::int64_t group_size, std::int64_t vector) {
    TopKPass pass = for_unsorted(count, vector);
    pass.source = source;
    pass.group_size = group_size;
    while (true) {
      const std::int64_t run = std::min(k_, pass.span);
      pass.out_count = pass.count / pass.span * run + std::min(k_, pass.count % pass.span);
      passes_.push_back(pass);
      if (pass.kind != Kind::Radix && pass.count <= pass.span) return;
      // A filter drops so much that the order of its runs is not worth keeping.
      const bool restarts = pass.kind == Kind::Radix || pass.filters;
      pass = restarts ? for_unsorted(pass.out_count, 1) : merge(pass.out_count, run);
    }
  }

  TopKPass for_unsorted(std::int64_t count, std::int64_t vector) const {
    const TopKPass sort = select(count, vector);
    const std::int64_t span =
        std::max(policy.radix_span_per_k * std::min(k_, max_radix_span), policy.min_radix_span);
    if (sort.filters || count <= capacity_ || count - k_ < k_ / 2 || span > max_radix_span) {
      return sort;
    }
    return {.kind = Kind::Radix,
            .count = count,
            .span = span,
            .threads = std::min(max_threads_, floor_pow2(count / policy.radix_items)),
            .items = items_ / 4,
            .vector = vector};
  }

  /// One of the three ways of select.cl. In each, a thread holds a whole number of vectors.
  TopKPass select(std::int64_t count, std::int64_t vector) const {
    const auto pass = [&](std::int64_t team, std::int64_t items, bool filters) {
      return TopKPass{.count = count,
                      .span = team * items,
                      .threads = std::max(team, std::min(policy.select_threads, max_threads_)),
                      .team = team,
                      .items = items,
                      .vector = vector,
                      .filters = filters};
    };
    if (count <= items_ && count * k_ <= lone_work_) {
      return pass(1, round_up(count, vector), false);
    }
    const std::int64_t all = ceil_pow2(count);
    const std::int64_t k = ceil_pow2(k_);
    const std::int64_t most = std::max(std::min(items_, shared_entries_ / k), vector);
    const std::int64_t few = std::min(std::max({all / most, 2 * k, policy.min_team}), threads_);
    const std::int64_t least_items = std::max<std::int64_t>(vector, 2);
    if (2 * k <= few && few * least_items <= all) {
      return pass(few, std::min(most, round_up(ceil_div(count, few), vector)), true);
    }
    const std::int64_t sorted = std::min(all, capacity_);
    const std::int64_t team = std::min(sorted / least_items, max_threads_);
    return pass(team, std::min(sorted / team, items_), false);
  }

  TopKPass merge(std::int64_t count, std::int64_t run) const {
    return {.kind = Kind::Merge,
            .count = count,
            .run = run,
            .span = run * policy.merged_runs,
            .threads = threads_};
  }

  std::int64_t k_;
  std::int64_t length_;
  std::int64_t entry_bytes_;
  std::int64_t lone_work_;
  std::int64_t max_threads_;
  std::int64_t threads_;
  std::int64_t shared_entries_;  ///< The most that fit a block's shared memory.
  std::int64_t capacity_;        ///< The most entries that a block sorts.
  std::int64_t items_;           ///< The most that a thread holds.
  std::int64_t vector_;          ///< The most elements that it can load at once.
  std::vector<TopKPass> passes_;
};

}  // namespace

std::int64_t TopKPass::blocks(std::int64_t rows) const {
  if (kind == Kind::Radix) return rows * ceil_div(count, span);
  if (kind == Kind::Select) return ceil_div(rows * ceil_div(count, span), threads / team);
  return ceil_div(rows * (kind == Kind::Groups ? out_count : count), threads);
}

int topk_entry_bytes(const graph::TopKTask& task) {
  // Groups and spans reach past the row's end, so its length leaves them a bit of the index.
  const std::int64_t index_bytes = ceil_pow2(ceil_div(ceil_log2(task.layout.length) + 1, 8));
  return 2 * std::max<int>({static_cast<int>(index_bytes), size_of(task.type), 2});
}

std::vector<TopKPass> plan_topk(const graph::TopKTask& task, const Capabilities& limits) {
  return Planner(task, limits).plan();
}

}  // namespace treefold::gpu
