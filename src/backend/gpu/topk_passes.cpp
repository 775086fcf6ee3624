#include "backend/gpu/topk_passes.hpp"

#include <algorithm>

#include "core/integers.hpp"

namespace treefold::gpu {
namespace {

using Kind = TopKPass::Kind;
using Source = TopKPass::Source;

constexpr std::int64_t max_ranked_length = 16;  // Up to here, comparing all pairs beats a sort.
constexpr std::int64_t max_group_size = 128;

class Planner {
 public:
  Planner(const plan::TopKTask& task, const Capabilities& limits)
      : k_(task.k),
        length_(task.layout.length),
        threads_(std::min(256, limits.max_block_threads)),
        capacity_(floor_pow2(std::min(2048, limits.max_shared_bytes / topk_entry_bytes(task) - 1))),
        // Other vendors have fewer registers, and slower compilers.
        items_((limits.dialect == Dialect::Cuda ? 128 : 64) / topk_entry_bytes(task)) {}

  std::vector<TopKPass> plan() && {
    // This size makes the groups' bests and the members of k groups about as many.
    std::int64_t size = 1;
    while (size < max_group_size && 2 * size * size * k_ <= length_) size *= 2;
    if (length_ < 16 * k_ || select(length_).span >= length_) {
      narrow(length_, Source::Input, 1);
      return std::move(passes_);
    }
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
    TopKPass pass = count <= max_ranked_length ? merge(count, 1, count) : select(count);
    pass.source = source;
    pass.group_size = group_size;
    while (true) {
      const std::int64_t run = std::min(k_, pass.span);
      pass.out_count = pass.count / pass.span * run + std::min(k_, pass.count % pass.span);
      passes_.push_back(pass);
      if (pass.count <= pass.span) return;
      // Selecting again forgets the order of the runs, which pays only if it filters.
      pass = select(pass.out_count);
      if (!pass.filters) pass = merge(pass.count, run, 4);
    }
  }

  TopKPass select(std::int64_t count) const {
    const std::int64_t all = ceil_pow2(count);
    const std::int64_t k = ceil_pow2(k_);
    const std::int64_t threads =
        std::min(std::max<std::int64_t>({all / 8, std::min(2 * k, all / 2), 32}), threads_);
    const bool filters = 2 * k <= threads && all > 2 * threads;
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
  std::int64_t threads_;
  std::int64_t capacity_;  ///< The most entries that a block sorts.
  std::int64_t items_;     ///< The most that a thread holds.
  std::vector<TopKPass> passes_;
};

}  // namespace

std::int64_t TopKPass::blocks(std::int64_t rows) const {
  if (kind == Kind::Select) return rows * ceil_div(count, span);
  return ceil_div(rows * (kind == Kind::Groups ? out_count : count), threads);
}

int topk_entry_bytes(const plan::TopKTask& task) {
  // Groups reach a little past the row's end, so its length leaves them room.
  return task.layout.length <= std::int64_t{1} << 31 && size_of(task.type) <= 4 ? 8 : 16;
}

std::vector<TopKPass> plan_topk(const plan::TopKTask& task, const Capabilities& limits) {
  return Planner(task, limits).plan();
}

}  // namespace treefold::gpu
