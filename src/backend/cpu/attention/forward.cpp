// The forward pass. A cohort goes through its keys a block at a time. The block's keys and values
// are packed once, and then each band of queries makes its scores, turns them into weights, and
// adds the weighted values to its sums.
#include <algorithm>

#include "backend/cpu/attention/passes.hpp"
#include "backend/cpu/attention/tiles.hpp"

namespace treefold::cpu::attention {
namespace {

class Forward {
 public:
  Forward(const Run& run, Scratch& scratch)
      : run_(run),
        task_(run.setup.task),
        kernels_(run.setup.rows),
        multiplier_(run.setup, scratch, block_keys),
        keys_(multiplier_.make_factor(scratch, task_.size, block_keys)),
        values_(multiplier_.make_factor(scratch, block_keys, task_.value_size)),
        queries_(scratch.take_rows(run.setup.tiling.tile, task_.size)),
        scores_(scratch.take_rows(run.setup.tiling.band, block_keys)),
        segments_(scratch.take_rows(run.setup.tiling.tile, task_.value_size)),
        totals_(scratch.take_rows(run.setup.tiling.tile, task_.value_size)),
        states_(scratch.take(run.setup.tiling.tile * QuerySums::state_bytes)),
        spare_row_(scratch.take_rows(1, block_keys).data) {}

  void attend(Queries cohort) {
    const std::int64_t rows = std::ssize(cohort);
    for (std::int64_t row = 0; row < rows; ++row) {
      row_of(run_, Role::Queries, cohort[row]).read_row(queries_.row(row), task_.size);
      kernels_.start(sums_of(row));
    }
    const Range seen = keys_seen(cohort);
    for (std::int64_t done = 0; done < seen.count;) {
      const Range block = piece_of(seen, done, block_keys);
      done += block.count;
      prefetch(cohort, piece_of(seen, done, block_keys));
      add_block(cohort, block);
      multiplier_.prefetcher().flush();
      if (done % segment_keys != 0 && done != seen.count) continue;
      for (std::int64_t row = 0; row < rows; ++row) kernels_.join(sums_of(row));
    }
    for (std::int64_t row = 0; row < rows; ++row) write(cohort[row], sums_of(row));
  }

 private:
  QuerySums sums_of(std::int64_t row) const {
    return {states_ + row * QuerySums::state_bytes, segments_.row(row), totals_.row(row),
            task_.value_size};
  }

  /// Spreads the fetching of the next block over the products of this one.
  void prefetch(Queries cohort, Range next) {
    Prefetcher& prefetcher = multiplier_.prefetcher();
    const std::int64_t rows = std::ssize(cohort);
    prefetcher.clear();
    keys_of(run_, Role::Keys, cohort[0], next.first).queue(prefetcher, next.count, task_.size);
    keys_of(run_, Role::Values, cohort[0], next.first)
        .queue(prefetcher, next.count, task_.value_size);
    prefetcher.allow(Prefetcher::whole, 1 + multiplier_.work({rows, task_.size, block_keys}) +
                                            multiplier_.work({rows, block_keys, task_.value_size}));
  }

  void add_block(Queries cohort, Range block) {
    keys_.assign(keys_of(run_, Role::Keys, cohort[0], block.first).transposed(), task_.size,
                 block.count);
    values_.assign(keys_of(run_, Role::Values, cohort[0], block.first), block.count,
                   task_.value_size);
    const Range rows{0, std::ssize(cohort)};
    for (std::int64_t first = 0; first < rows.count; first += run_.setup.tiling.band) {
      const Queries band =
          cohort.subspan(first, piece_of(rows, first, run_.setup.tiling.band).count);
      const Range keys{block.first, std::min(block.count, keys_seen(band).end() - block.first)};
      if (keys.count > 0) add_to_band(band, first, keys);
    }
  }

  void add_to_band(Queries band, std::int64_t first_row, Range keys) {
    const std::int64_t rows = std::ssize(band);
    multiplier_.multiply(scores_, {queries_.row(first_row), queries_.stride}, keys_,
                         {rows, task_.size, keys.count});
    for (std::int64_t row = 0; row < rows; ++row) {
      kernels_.weigh(score_row(run_, band[row], keys, scores_.row(row), spare_row_),
                     sums_of(first_row + row));
    }
    multiplier_.add_visible({segments_.row(first_row), segments_.stride}, scores_, values_,
                            {rows, keys.count, task_.value_size}, may_hide(band, keys));
  }

  void write(const Query& query, const QuerySums& sums) const {
    const double factor = kernels_.conclude(sums, spare_row_);
    kernels_.finish(sums.total, sums.columns, factor, task_.type());
    row_of(run_, Role::Result, query).write_row(sums.total, sums.columns);
    if (task_[Role::LogSum]) row_of(run_, Role::LogSum, query).write_row(spare_row_, 1);
  }

  const Run& run_;
  const graph::AttentionTask& task_;
  const RowKernels& kernels_;
  Multiplier multiplier_;
  RightFactor keys_;  ///< Transposed.
  RightFactor values_;
  Rows queries_;
  Rows scores_;  ///< Of one band.
  Rows segments_;
  Rows totals_;
  std::byte* states_;
  std::byte* spare_row_;
};

}  // namespace

void run_forward(const Run& run) { for_each_cohort<Forward>(run, &Forward::attend); }

}  // namespace treefold::cpu::attention
