// The subtrees that each fold of some tile code has finished so far, for a block of rows.
//
// A stack has a *level* for each subtree, with the states of all the rows. Two subtrees of equal
// length are merged at once, as a binary counter carries, so the tree is the canonical one.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/tile/code.hpp"

namespace treefold::cpu {

/// One subtree of every fold, outside the stacks. Each field has an array for the rows of `block`.
struct SavedStates {
  std::byte* data;
  Range block;
};

/// They lie in an interpreter's scratch, and start empty.
class Stacks {
 public:
  Stacks(const TileCode& code, std::byte* scratch);

  int depth(int stack) const { return levels_[stack].depth; }
  States level(int stack, int index) const;

  /// Pushes the states that were just written above a stack's top, which cover `length` positions.
  void push(int stack, std::int64_t rows, std::int64_t length);

  bool is_settled(int stack, std::int64_t rows) const;

  /// Leaves the result at level 0, and the stack empty.
  void collapse(int stack, std::int64_t rows);

  /// Copies the result of a collapsed stack.
  void save(int stack, Range rows, SavedStates to) const { transfer(stack, rows, to, true); }

  /// Copies states to just above a stack's top: to be pushed, or as the result of an empty one.
  void restore(int stack, Range rows, SavedStates from) { transfer(stack, rows, from, false); }

 private:
  void merge_top(int stack, std::int64_t rows);
  void transfer(int stack, Range rows, SavedStates saved, bool saving) const;

  const TileCode& code_;
  std::byte* scratch_;
  Levels* levels_;  ///< Of each stack.
};

}  // namespace treefold::cpu
