// One round of a graph's folds, for rows that are taken in pieces: how its states lie in memory,
// and the tasks that make, join and finish them.
//
// One state for a whole range would tie the order of the sum to where the pieces were cut. So a
// range is held as the largest whole subtrees of the row's tree that it contains. Positions 3 to
// 13 are four:
//
//   [3] [4 5 6 7] [8 9 10 11] [12 13]
//
// The state of one subtree of every row is a *block*, with an array for each field. The blocks of a
// range lie back to back.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/integers.hpp"
#include "runtime/partial/host_join.hpp"
#include "runtime/prepared_task.hpp"
#include "treefold/tensor.hpp"

namespace treefold::runtime {

/// Consecutive positions of a row.
struct PieceRange {
  std::int64_t first = 0;
  std::int64_t length = 0;
  /// The positions in the whole row, if that is known. The row's end then takes fewer subtrees. A
  /// graph needs it if one of its folds reads `Length`.
  std::optional<std::int64_t> total{};

  std::int64_t end() const { return first + length; }
};

/// It never changes, so threads may share it. Its tasks are kept in each thread's cache of plans.
class FoldRound {
 public:
  /// Of `shape` only the kept axes matter.
  FoldRound(const graph::Graph& graph, const Dims& shape, AxisSet reduced, int round);

  const graph::Graph& graph() const { return graph_; }
  bool is_last() const { return round_ == rounds_; }

  /// Whether every grouping gives the same bits. Any range then counts as a subtree.
  bool is_associative() const { return is_associative_; }

  std::int64_t block_bytes() const { return block_bytes_; }

  /// The state list in a block, one dense view per field.
  std::vector<TensorView> fields(const void* block, Device device) const;

  /// Calls `visit(subtree)` for those that a range is held as, in order. A subtree's width is a
  /// power of two that divides its start, and only the end of the row can cut it short.
  template <typename Visit>
  void for_each_subtree(const PieceRange& range, Visit visit) const {
    const std::int64_t end = range.end();
    for (std::int64_t first = range.first, length = 0; first < end; first += length) {
      length = end - first;
      if (!is_associative_) {
        const std::int64_t widest = first & -first;
        if (first != 0 && widest <= length) {
          length = widest;
        } else if (end != range.total) {
          length = floor_pow2(length);
        }
      }
      visit(graph::Window{first, length});
    }
  }

  std::int64_t positions_in(const Dims& shape) const { return reduced_length(shape, reduced_); }
  std::int64_t count_subtrees(const PieceRange& range) const;

  /// Writes the blocks of `range`, whose positions are those of a domain of `shape` from number
  /// `skipped` on. `inputs` are the graph's, and `earlier` the finished states of earlier rounds.
  void fold(const PieceRange& range, const Dims& shape, std::int64_t skipped,
            std::span<const TensorView> inputs, std::span<const Tensor> earlier, void* blocks,
            const ExecutionOptions& execution) const;

  /// Whether blocks are small enough for `join_on_host` to beat `join`.
  bool has_few_rows() const { return !host_joins_.empty(); }

  /// Makes `left` the parent of itself and `right`. It needs the default floating-point
  /// environment.
  void join_on_host(std::byte* left, const std::byte* right) const {
    for (const HostJoin& each : host_joins_) each.kernel(each, left, right);
  }

  /// Writes the parent of two neighbouring blocks, on any device.
  void join(const void* pair, void* parent, const ExecutionOptions& execution) const;

  /// The outputs of row scope for a row of `length` positions, given the finished states of all
  /// rounds. They are dense, with a length of 1 along the reduced axes. Of `inputs` it reads those
  /// of row scope, so a graph with none needs none.
  std::vector<Tensor> finish(std::int64_t length, std::span<const TensorView> inputs,
                             std::span<const Tensor> earlier, const void* block,
                             const ExecutionOptions& execution) const;

 private:
  void add_fields(std::vector<void*>& pointers, const void* block) const;

  std::uint64_t id_;  ///< Names it in the keys of plans.
  graph::Graph graph_;
  Dims rows_;
  AxisSet reduced_;
  int round_;
  int rounds_;
  bool is_associative_;
  bool reads_positions_ = false;
  std::vector<DType> types_;
  std::vector<std::int64_t> offsets_;
  std::int64_t block_bytes_ = 0;
  std::vector<HostJoin> host_joins_;
};

}  // namespace treefold::runtime
