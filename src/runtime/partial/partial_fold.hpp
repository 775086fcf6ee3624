// The partial state of any graph: what streaming, `Partial` and sharded reductions share.
//
// One state for a whole range would tie the order of the sum to where the pieces were cut. So a
// range is held as the largest whole subtrees of the row's tree that it contains. Positions 3 to
// 13 are four:
//
//   [3] [4 5 6 7] [8 9 10 11] [12 13]
//
// When 14 and 15 arrive, they join [12 13], and that joins [8 9 10 11], just as in the whole tree.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/prepared_task.hpp"
#include "treefold/tensor.hpp"

namespace treefold::runtime {

/// One round of a graph's folds over a growing range of positions. It holds the states of the
/// range's maximal subtrees, so the cuts between pieces leave no trace. Copies are cheap.
///
///     PartialFold fold(graph, shape, reduced, execution);
///     for (const TensorView& piece : pieces) fold.append(piece.shape, std::span(&piece, 1));
///     std::vector<Tensor> results = fold.finish();
class PartialFold {
 public:
  /// What is known of the row beforehand.
  struct Extent {
    std::int64_t first = 0;  ///< The position of the first piece.
    /// The positions in a whole row. It saves launches at the row's end, and a graph needs it if
    /// one of its folds reads `Length`.
    std::optional<std::int64_t> total{};
  };

  struct Subtree {
    graph::Window range;
    Tensor block;  ///< Its state: `block_bytes()` bytes, which `fields` divides.
  };

  /// Of `shape` only the kept axes matter. `earlier` holds the `states()` of all earlier rounds.
  PartialFold(const graph::Graph& graph, const Dims& shape, AxisSet reduced,
              const ExecutionOptions& execution, Extent extent, int round = 1,
              std::vector<Tensor> earlier = {});
  PartialFold(const graph::Graph& graph, const Dims& shape, AxisSet reduced,
              const ExecutionOptions& execution)
      : PartialFold(graph, shape, reduced, execution, Extent{}) {}

  const graph::Graph& graph() const { return *graph_; }
  const ExecutionOptions& execution() const { return execution_; }
  std::span<const Tensor> earlier() const { return earlier_; }
  std::span<const Subtree> subtrees() const { return subtrees_; }
  std::int64_t end() const { return end_; }  ///< The position of the next piece.

  /// Later work goes to `stream`. The caller puts it in order with the work so far.
  void set_stream(Stream stream) { execution_.stream = stream; }

  /// The same fold with nothing in it, starting at another position.
  PartialFold restarted(std::int64_t first) const;

  /// Folds the next positions: those of a domain of `shape`, or a window of them. `inputs` are the
  /// graph's, as for `graph::make_fold_task`, on the fold's device.
  void append(const Dims& shape, std::span<const TensorView> inputs,
              std::optional<graph::Window> window = {});

  /// Takes the next subtree, which was folded elsewhere. Its block is on the fold's device.
  void append(Subtree subtree);

  /// The finished state list of a range that is a whole row and not empty.
  std::vector<Tensor> states() const;

  /// The outputs of row scope, after the last round. They are dense, with a length of 1 along the
  /// reduced axes. Of `inputs` it reads those of row scope, so a graph with none needs none.
  std::vector<Tensor> finish(std::span<const TensorView> inputs = {}) const;

  /// The subtrees that a range of positions is held as.
  std::vector<graph::Window> cut(graph::Window range) const;

  std::int64_t block_bytes() const { return block_bytes_; }
  Tensor new_block() const;

  /// The state list in a block, one dense view per field.
  std::vector<TensorView> fields(const TensorView& block) const;

 private:
  std::int64_t longest_subtree(std::int64_t first, std::int64_t end) const;
  void join_siblings();
  Tensor combine(const Tensor& left, const Tensor& right);

  std::shared_ptr<const graph::Graph> graph_;
  Dims rows_;
  AxisSet reduced_;
  ExecutionOptions execution_;
  std::int64_t end_;
  std::optional<std::int64_t> total_;
  int round_;
  std::vector<Tensor> earlier_;

  bool associative_;  ///< Every grouping gives the same bits, so any range counts as a subtree.
  std::vector<DType> types_;
  std::vector<std::int64_t> offsets_;
  std::int64_t block_bytes_ = 0;

  std::vector<Subtree> subtrees_;
  std::optional<PreparedTask> combine_;
};

/// Gives the results of `full` by way of its usual graph, unless that raises its alarm; see
/// graph/rare_rows.hpp. `run` folds the data with whichever graph it is given, and returns
/// that graph's outputs.
std::vector<Tensor> run_usual_graph_first(
    const graph::Graph& full, Stream stream,
    const std::function<std::vector<Tensor>(const graph::Graph&)>& run);

}  // namespace treefold::runtime
