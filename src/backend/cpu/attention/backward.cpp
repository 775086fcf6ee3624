// The backward passes. Each recomputes the weights of a tile of queries and a block of keys, with
// the gradients of their scores, and multiplies those into whichever chains it is continuing.
//
// A chain cannot be shared among threads. So a thread owns either a tile of queries, and goes
// through the keys, or some keys, and goes through the queries. One that owns all of a head's keys
// meets each query's keys in order too, and so can do both at once.
#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "backend/cpu/attention/passes.hpp"
#include "backend/cpu/attention/tiles.hpp"
#include "backend/cpu/platform/memory.hpp"

namespace treefold::cpu::attention {
namespace {

class Backward {
 public:
  Backward(const Run& run, Scratch& scratch)
      : run_(run),
        task_(run.setup.task),
        kernels_(run.setup.rows),
        most_rows_(std::max(run.setup.tiling.tile, run.setup.tiling.key_tile)),
        scratch_(scratch),
        multiplier_(run.setup, scratch, std::max(block_keys, most_rows_)),
        transposed_keys_(multiplier_.make_factor(scratch, task_.size, block_keys)),
        transposed_values_(multiplier_.make_factor(scratch, task_.value_size, block_keys)),
        right_keys_(multiplier_.make_factor(scratch, block_keys, task_.size)),
        right_queries_(multiplier_.make_factor(scratch, most_rows_, task_.size)),
        right_gradients_(multiplier_.make_factor(scratch, most_rows_, task_.value_size)),
        queries_(scratch.take_rows(most_rows_, task_.size)),
        gradients_(scratch.take_rows(most_rows_, task_.value_size)),
        weights_(scratch.take_rows(most_rows_, block_keys)),
        score_gradients_(scratch.take_rows(most_rows_, block_keys)),
        transposed_(scratch.take_rows(block_keys, most_rows_)),
        query_sums_(scratch.take_rows(most_rows_, task_.size)),
        spare_(scratch.take_rows(2, Matrix::longest)) {}

  void sum_query_gradients(Queries cohort) {
    load(cohort);
    const Range seen = keys_seen(cohort);
    for (std::int64_t done = 0; done < seen.count; done += block_keys) {
      const Range block = piece_of(seen, done, block_keys);
      differentiate(cohort, block, task_.type());
      add_to_queries(cohort, block);
    }
    write_query_gradients(cohort);
  }

  void write_score_gradients(Queries cohort) {
    load(cohort);
    for (std::int64_t done = 0; done < task_.keys; done += block_keys) {
      const Range block = piece_of({0, task_.keys}, done, block_keys);
      differentiate(cohort, block, task_.accumulator());
      for (std::int64_t row = 0; row < std::ssize(cohort); ++row) {
        write(row_of(run_, Role::ScoreGradient, cohort[row]).from(0, block.first),
              score_gradients_.row(row), block.count, 1, task_.accumulator());
      }
    }
  }

  void sum_key_gradients(std::int64_t batch, std::int64_t key_head, Range keys) {
    const KeySums sums(*this, keys);
    const Range all{0, task_.queries};
    const std::int64_t rows = run_.setup.tiling.key_tile;
    std::vector<Query> tile;
    for (std::int64_t head = key_head * task_.group; head < (key_head + 1) * task_.group; ++head) {
      for (std::int64_t done = first_grouped(batch, head); done < all.count; done += rows) {
        tile.clear();
        for (std::int64_t i = done; i < piece_of(all, done, rows).end(); ++i) {
          tile.push_back(find_query(run_, batch, head, i));
        }
        add_tile(tile, sums);
      }
    }
    for (std::int64_t i = 0; i < keys.count; ++i) {
      write(run_.matrix(Role::KeyGradient, batch, key_head).from(keys.first + i),
            sums.of_keys.row(i), task_.size, task_.scale, task_.type());
      write(run_.matrix(Role::ValueGradient, batch, key_head).from(keys.first + i),
            sums.of_values.row(i), task_.value_size, 1, task_.type());
    }
  }

 private:
  /// The chains of the keys that a thread owns. They grow with the length, so they are not kept in
  /// the scratch memory, which is never given back.
  struct KeySums {
    KeySums(const Backward& worker, Range owned)
        : keys(owned),
          of_keys{.stride = worker.scratch_.stride(worker.task_.size)},
          of_values{.stride = worker.scratch_.stride(worker.task_.value_size)} {
      const std::int64_t bytes = keys.count * (of_keys.stride + of_values.stride);
      memory = host_memory().allocate(bytes + cache_line, {});
      of_keys.data = static_cast<std::byte*>(memory.get());
      of_values.data = of_keys.row(keys.count);
      std::memset(memory.get(), 0, bytes);
    }

    Range keys;
    Rows of_keys;
    Rows of_values;
    std::shared_ptr<void> memory;
  };

  /// The query of a head at which the groups of the keys' chains start.
  std::int64_t first_grouped(std::int64_t batch, std::int64_t head) const {
    if (!task_.is_narrow()) return 0;
    std::int64_t i = 0;
    while (i < task_.queries && find_query(run_, batch, head, i).keys.empty()) ++i;
    return i;
  }

  /// Continues the keys' chains with consecutive queries of one head.
  void add_tile(Queries tile, const KeySums& sums) {
    const bool is_one_pass = run_.setup.tiling.is_one_pass;
    const Range seen = overlap(keys_seen(tile), sums.keys);
    if (seen.count == 0 && !is_one_pass) return;
    load(tile);
    right_queries_.assign(row_of(run_, Role::Queries, tile[0]), std::ssize(tile), task_.size);
    right_gradients_.assign(row_of(run_, Role::ResultGradient, tile[0]), std::ssize(tile),
                            task_.value_size);
    for (std::int64_t done = 0; done < seen.count; done += block_keys) {
      const Range block = piece_of(seen, done, block_keys);
      const std::int64_t row = block.first - sums.keys.first;
      differentiate(tile, block, task_.type());
      if (is_one_pass) add_to_queries(tile, block);
      add_to_keys({sums.of_keys.row(row), sums.of_keys.stride}, score_gradients_, right_queries_,
                  {block.count, std::ssize(tile), task_.size}, may_hide(tile, block));
      add_to_keys({sums.of_values.row(row), sums.of_values.stride}, weights_, right_gradients_,
                  {block.count, std::ssize(tile), task_.value_size}, may_hide(tile, block));
    }
    if (is_one_pass) write_query_gradients(tile);
  }

  void load(Queries queries) {
    statistics_.clear();
    for (std::int64_t row = 0; row < std::ssize(queries); ++row) {
      const auto read = [&](Role role, std::byte* to, std::int64_t count) {
        row_of(run_, role, queries[row]).read_row(to, count);
      };
      read(Role::Queries, queries_.row(row), task_.size);
      read(Role::ResultGradient, gradients_.row(row), task_.value_size);
      read(Role::Result, spare_.row(0), task_.value_size);
      read(Role::LogSum, spare_.row(1), 1);
      statistics_.push_back(
          kernels_.statistics(gradients_.row(row), spare_.row(0), task_.value_size, spare_.row(1)));
    }
    std::memset(query_sums_.data, 0, queries.size() * query_sums_.stride);
  }

  /// Fills `weights_` and `score_gradients_` for the loaded queries.
  void differentiate(Queries queries, Range keys, DType narrowed_to) {
    const std::int64_t rows = std::ssize(queries);
    transposed_keys_.assign(keys_of(run_, Role::Keys, queries[0], keys.first).transposed(),
                            task_.size, keys.count);
    multiplier_.multiply(weights_, queries_, transposed_keys_, {rows, task_.size, keys.count});
    transposed_values_.assign(keys_of(run_, Role::Values, queries[0], keys.first).transposed(),
                              task_.value_size, keys.count);
    multiplier_.multiply(score_gradients_, gradients_, transposed_values_,
                         {rows, task_.value_size, keys.count});
    for (std::int64_t row = 0; row < rows; ++row) {
      ScoreRow scores = score_row(run_, queries[row], keys, weights_.row(row), spare_.data);
      scores.narrowed_to = narrowed_to;
      kernels_.differentiate(scores, score_gradients_.row(row), statistics_[row]);
    }
  }

  void add_to_queries(Queries queries, Range keys) {
    right_keys_.assign(keys_of(run_, Role::Keys, queries[0], keys.first), keys.count, task_.size);
    multiplier_.add_visible(query_sums_, score_gradients_, right_keys_,
                            {std::ssize(queries), keys.count, task_.size}, may_hide(queries, keys));
  }

  /// `by_query` has a row for each query, and so is transposed first.
  void add_to_keys(Rows sums, Rows by_query, RightFactor& right, Lengths lengths, bool has_hidden) {
    const std::int64_t size = scratch_.element_size();
    Prefetcher idle;
    run_.setup.copy(transposed_.data, by_query.data, {lengths.depth, size, by_query.stride},
                    {lengths.rows, transposed_.stride, size}, idle);
    multiplier_.add_visible(sums, transposed_, right, lengths, has_hidden);
  }

  void write_query_gradients(Queries queries) const {
    for (std::int64_t row = 0; row < std::ssize(queries); ++row) {
      write(row_of(run_, Role::QueryGradient, queries[row]), query_sums_.row(row), task_.size,
            task_.scale, task_.type());
    }
  }

  void write(const Matrix& to, std::byte* row, std::int64_t count, double factor,
             DType type) const {
    kernels_.finish(row, count, factor, type);
    to.write_row(row, count);
  }

  const Run& run_;
  const graph::AttentionTask& task_;
  const RowKernels& kernels_;
  std::int64_t most_rows_;
  const Scratch& scratch_;
  Multiplier multiplier_;
  RightFactor transposed_keys_;
  RightFactor transposed_values_;
  RightFactor right_keys_;
  RightFactor right_queries_;
  RightFactor right_gradients_;
  Rows queries_;
  Rows gradients_;  ///< Of the queries' results.
  Rows weights_;
  Rows score_gradients_;
  Rows transposed_;  ///< One of those two.
  Rows query_sums_;
  Rows spare_;
  std::vector<QueryStatistics> statistics_;
};

}  // namespace

void run_backward(const Run& run) {
  const graph::AttentionTask& task = run.setup.task;
  const Tiling& tiling = run.setup.tiling;
  if (!tiling.is_one_pass) for_each_cohort<Backward>(run, &Backward::sum_query_gradients);
  // With no keys, the queries' gradients must still be written.
  const std::int64_t shares = std::max<std::int64_t>(ceil_div(task.keys, tiling.owned_keys), 1);
  const auto sum_share = [&](Backward& worker, std::int64_t i) {
    worker.sum_key_gradients(
        i / shares / task.key_heads, i / shares % task.key_heads,
        piece_of({0, task.keys}, i % shares * tiling.owned_keys, tiling.owned_keys));
  };
  for_each_item<Backward>(run, task.batch * task.key_heads * shares, sum_share);
}

void run_mask_backward(const Run& run) {
  for_each_cohort<Backward>(run, &Backward::write_score_gradients);
}

}  // namespace treefold::cpu::attention
