// The partial state of any graph: what streaming, `Partial` and sharded reductions share.
//
// It is a stack of the subtrees that fold_round.hpp describes. If it holds
//
//   [3] [4 5 6 7] [8 9 10 11] [12 13]
//
// and 14 and 15 arrive, they join [12 13], and that joins [8 9 10 11], just as in the whole tree.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/partial/fold_round.hpp"

namespace treefold::runtime {

/// One round of a graph's folds over a growing range of positions. It holds the states of the
/// range's maximal subtrees, so the cuts between pieces leave no trace.
///
///     PartialFold fold(round, execution);
///     for (const TensorView& piece : pieces) fold.append(piece.shape, std::span(&piece, 1));
///     std::vector<Tensor> results = fold.finish();
class PartialFold {
 public:
  /// `round` must outlive the fold, and so must `earlier`, which holds the `states()` of all
  /// earlier rounds. `start` has no positions.
  PartialFold(const FoldRound& round, const ExecutionOptions& execution, PieceRange start = {},
              std::span<const Tensor> earlier = {})
      : round_(&round), execution_(execution), range_(start), earlier_(earlier) {}
  PartialFold(PartialFold&&) = default;
  PartialFold& operator=(PartialFold&&) = default;

  const FoldRound& round() const { return *round_; }
  const PieceRange& range() const { return range_; }
  std::int64_t subtrees() const { return subtrees_; }

  /// The blocks of the range, on the fold's device.
  const void* blocks() const { return memory_.get(); }

  /// The same for the caller to keep, in memory that has little to spare.
  std::shared_ptr<void> take_blocks() &&;

  /// Folds the next positions: those of a domain of `shape`, or a window of them. `inputs` are the
  /// graph's, as for `graph::make_fold_task`, on the fold's device.
  void append(const Dims& shape, std::span<const TensorView> inputs,
              std::optional<graph::Window> window = {});

  /// Takes the next `length` positions, whose blocks `write(range, blocks)` fills in.
  template <typename Write>
  void append_written(std::int64_t length, Write write) {
    if (length == 0) return;
    if (subtrees_ > 0) {
      PartialFold next(*round_, execution_, next_range(0));
      write(next_range(length), next.extend_empty(length));
      return append_blocks(next.blocks(), execution_.device, length);
    }
    const PieceRange range = next_range(length);
    write(range, extend_empty(length));
  }

  /// Takes the next `length` positions, which were folded elsewhere with the same `total`.
  void append_blocks(const void* blocks, Device device, std::int64_t length);

  /// The finished state list of a range that is a whole row and not empty.
  std::vector<Tensor> states();

  /// `FoldRound::finish` for a range that is a whole row.
  std::vector<Tensor> finish(std::span<const TensorView> inputs = {});

 private:
  PieceRange next_range(std::int64_t length) const { return {range_.end(), length, range_.total}; }
  std::byte* block(std::int64_t index) const;
  bool joins_on_host() const;
  void* extend_empty(std::int64_t length);
  void reserve(std::int64_t blocks);
  void resize(std::int64_t capacity);
  std::int64_t sibling_width(std::int64_t start) const;
  void join_siblings(std::int64_t start);
  void join_by_task();
  void join_all();

  const FoldRound* round_;
  ExecutionOptions execution_;
  PieceRange range_;
  std::span<const Tensor> earlier_;

  std::shared_ptr<void> memory_;
  std::int64_t capacity_ = 0;  ///< In blocks.
  std::int64_t subtrees_ = 0;
};

/// A graph whose rows are folded in pieces, a round at a time. It goes by way of its usual graph,
/// unless that raises its alarm; see graph/rare_rows.hpp.
class PiecewiseGraph {
 public:
  PiecewiseGraph(const graph::Graph& full, const Dims& shape, AxisSet reduced);

  /// Gives the fold of all positions for one round, from the states of the earlier ones.
  using FoldAll = std::function<PartialFold(const FoldRound&, std::span<const Tensor> earlier)>;

  /// The outputs of row scope, as `FoldRound::finish` gives them.
  std::vector<Tensor> run(std::span<const TensorView> inputs, Stream stream,
                          const FoldAll& fold_all) const;

 private:
  std::vector<FoldRound> usual_;  ///< Empty if there is no such graph.
  std::vector<FoldRound> full_;
};

}  // namespace treefold::runtime
