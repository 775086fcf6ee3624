// Runs a program on one thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backend/cpu/program.hpp"

namespace treefold::cpu {

/// It uses the thread's scratch, so a thread has one at a time.
class Machine {
 public:
  Machine(const Program& program, std::span<void* const> operands, void* workspace);

  /// Runs every pass over whole rows.
  void run_blocks(Range blocks);

  /// Runs one pass over one piece of a block, and saves its states in the workspace. The pieces of
  /// earlier passes must have been merged.
  void run_piece(int pass, std::int64_t block, std::int64_t piece);

  /// Leaves the states of whole rows in the place of the first piece's.
  void merge_pieces(int pass, std::int64_t block);

 private:
  std::byte* base(int operand) const { return static_cast<std::byte*>(operands_[operand]); }
  Strip home(int slot) const;

  void run_row_steps(const Pass& pass);
  void run_tiles(const Pass& pass, Range positions);
  void run(const std::vector<Step>& steps, const Tile& tile);
  void execute(const Step& step, const Tile& tile);
  void load(const Step& step, Tile tile);
  void fold(const Step& step, const Tile& tile);
  void look_ahead(const Pass& pass, const Tile& tile, std::int64_t end);

  // A stack holds `done` leaves as one level for each bit that is set, or as one if it can.
  States level(const Stack& stack, int index) const;
  States next_level(const Stack& stack, std::int64_t done) const;
  void carry(const Stack& stack, std::int64_t done, std::int64_t added) const;
  void collapse(const Stack& stack, std::int64_t done) const;
  void transfer(const Stack& stack, const States& states, std::int64_t piece, bool saving) const;

  const Program& program_;
  const Tiling& tiling_;
  std::span<void* const> operands_;
  std::byte* workspace_;
  std::byte* scratch_;
  Strip* strips_;  ///< Where each slot's value is now.
  Range rows_;
  Range next_rows_;               ///< Empty unless this thread runs them next.
  std::int64_t piece_first_ = 0;  ///< The position at which the stacks were empty.
  Prefetcher prefetcher_;
};

}  // namespace treefold::cpu
