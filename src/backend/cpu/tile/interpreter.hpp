// Runs tile code on one thread:
//
//   for each block of rows
//     for each pass
//       run its row steps
//       for each tile: run its tile steps, while the next tile is prefetched
//       join what is left on its stacks
//
// Where threads share a row, each runs one pass over one piece and saves its states in the
// workspace. Those are merged before the next pass begins.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "backend/cpu/tile/code.hpp"
#include "backend/cpu/tile/stacks.hpp"

namespace treefold::cpu {

/// Stands in for the operands, where rows lie in memory in a way that no layout describes.
class TileSource {
 public:
  virtual ~TileSource() = default;

  /// A tile of an input: where it lies, or else copied to `buffer`.
  virtual TileView load(int input, const Tile& tile, const TileView& buffer) = 0;

  /// Takes a result for each row.
  virtual void store(int output, const std::byte* results) = 0;
};

/// It uses the thread's scratch, so a thread has one at a time, unless it gives each its own.
class Interpreter {
 public:
  Interpreter(const TileCode& code, std::span<void* const> operands, void* workspace);
  Interpreter(const TileCode& code, TileSource& source, std::byte* scratch);
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  ~Interpreter();

  /// Runs every pass over whole rows. If the thread likely `goes_on` with the next ones, their
  /// start is prefetched.
  void run_blocks(Range blocks, bool goes_on = false);

  /// Runs one pass over one part of a block, and saves the states in the workspace. A part is a
  /// piece, or one of the `InputTranspose`'s parts. The pieces of earlier passes must have been
  /// merged. Where the pass can settle, `first_settled` is the block's first piece that is known to
  /// be settled. What follows that piece cannot matter, and is cut short.
  void run_part(int pass, std::int64_t block, std::int64_t part, bool goes_on,
                std::atomic<std::int64_t>* first_settled = nullptr);

  /// Finishes the one block of some code that can settle, if its first positions are enough.
  bool try_first_positions();

  /// Merges the pieces' states for the `part`th `width` rows of a block. The result overwrites the
  /// first piece's.
  void merge_pieces(int pass, std::int64_t block, std::int64_t part, std::int64_t width);

  // These are for a `TileSource`, and code with one round and outputs of row scope. The rows may be
  // fewer and shorter than the code was compiled for. A saved state has `state_bytes` for each row.

  /// Folds a subtree of so many rows.
  void fold_subtree(std::int64_t rows, Range positions);
  void save_state(std::byte* to) const;

  /// Appends a saved subtree of `length` positions to those that were appended before.
  void append_state(std::int64_t rows, const std::byte* from, std::int64_t length);

  /// Stores the results for the subtree that was folded, or for all that were appended.
  void finish_rows();

 private:
  Interpreter(const TileCode& code, std::byte* scratch);

  std::byte* base(int operand) const { return static_cast<std::byte*>(operands_[operand]); }
  /// A slot's own buffer. Its view points there, unless an operand is used in place.
  TileView home(int slot) const;
  bool stores(int slot) const {
    return stores_rows_ || code_.slots[slot].storage != Slot::Storage::Rows;
  }
  bool bypasses_cache(int operand) const;

  Range positions_of(std::int64_t piece) const;
  void run_piece(const Pass& pass, std::int64_t piece);
  void run_row_steps(const Pass& pass);
  /// True if it ended because every fold was settled.
  bool run_tiles(const Pass& pass, Range positions);
  bool follows_settled_piece(std::int64_t position) const;
  void run(const std::vector<Step>& steps, const Tile& tile, bool may_skip = false);
  void execute(const Step& step, const Tile& tile);
  void raise_alarm(const Step& step) const;
  void load(const Step& step, Tile tile);
  void select_by_line(const Step& step, const Tile& tile);
  void bind_output(const Step& step, const Tile& tile);
  void store(const Step& step, const Tile& tile);
  void prefetch(int operand, const Tile& tile);
  std::int64_t lead_of(const TileView& in, const Tile& tile) const;
  void fold(const Step& step, const Tile& tile);
  void fold_runs(const FoldChoice& fold, States states, FoldArgs args);
  void look_ahead(Range blocks, std::int64_t horizon);
  void look_ahead(const Pass& pass, std::int64_t first, std::int64_t end);

  SavedStates states_of(std::int64_t piece) const;

  const TileCode& code_;
  const Tiling& tiling_;
  std::span<void* const> operands_;
  TileSource* source_ = nullptr;
  std::byte* workspace_ = nullptr;
  std::byte* scratch_;
  TileView* views_;  ///< Where each slot's value is now.
  Stacks stacks_;
  std::byte* transposed_piece_ = nullptr;  ///< This piece of the main input, if it is in a panel.
  bool stores_rows_ = true;    ///< Every part computes the outputs of row scope; one stores them.
  bool lies_in_runs_ = false;  ///< Whether this tile of the main input is read run by run.
  bool has_streamed_ = false;
  std::atomic<std::int64_t>* first_settled_ = nullptr;
  Range rows_;
  Range split_block_;  ///< The rows whose states lie together in the workspace.
  Tile next_;          ///< The block or piece that this thread runs next, if it has any rows.
  Prefetcher prefetcher_;
};

}  // namespace treefold::cpu
