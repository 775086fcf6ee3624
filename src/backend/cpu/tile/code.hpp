// *Tile code* is what the CPU compiles a graph to: a list of steps, each of which calls one
// precompiled vector loop on a whole tile. An interpreter runs the list once for each tile. Its
// overhead is then small beside the loops, and values pass between steps in the cache. Part of a
// softmax, where sN is slot N:
//
//   for each tile:                                          a `Pass`
//     s2: bfloat16 = load input 0                           a `Step`, which fills a `Slot`
//     s8: float32 = s2, sub s6, exp_non_positive (kept)     a chain of maps
//     fold s8 to its sum                                    adds the tile to a `Stack`
//
// compiler.cpp chooses the steps, chains.cpp joins them, code.cpp lays out the thread's scratch,
// and interpreter.cpp runs them. schedule/tile_shape.hpp defines blocks and tiles.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "backend/cpu/scan/stack.hpp"
#include "backend/cpu/schedule/tiling.hpp"
#include "backend/cpu/tile/folds.hpp"

namespace treefold::cpu {

/// Where a value lives, and how its lines are laid out there.
struct Slot {
  enum class Storage : std::uint8_t {
    Constant,  ///< One packet among the code's constants.
    Rows,      ///< Scratch that lasts for a block of rows.
    Tile,      ///< Scratch that the next tile reuses.
    Kept,      ///< Scratch with room for every tile of a block, for later passes to read.
    State,     ///< A field of a fold's result.
  };

  Storage storage;
  DType type;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
  std::int64_t line = 0;  ///< As in `TileView`: 0 if every line is the same.
  bool repeats = false;
};

struct Step {
  enum class Action : std::uint8_t {
    Load,        ///< Points `out` at input `index` if it can be read in place, or copies it.
    BindOutput,  ///< Points `out` at output `index` if it can be written in place.
    Store,       ///< Copies `in[0]` to output `index` unless it is there already.
    Map,         ///< Applies `kernel`.
    Chain,       ///< Runs `links`.
    Choose,      ///< Copies each line of `in[1]` if `in[0]` is true there, and else of `in[2]`.
    Pick,        ///< Copies `in[2]`, but takes from `in[1]` the position that `in[0]` names.
    Broadcast,   ///< Makes each row's value of `in[0]` a line of `out`.
    Position,    ///< Numbers the positions.
    Fold,        ///< Adds the tile to fold `index`.
    Scan,        ///< Makes `out` the prefixes of `in[0]`, with the carries of scan `index`.
    Alarm,       ///< Sets the flag that is input `index` if `in[0]` is true in any row.
  };

  Action action;
  graph::Op op;  ///< What it computes. A map with `Op::Input` swaps bytes.
  int out = 0;
  std::array<int, 3> in{};  ///< Slot 0 stands for none.
  int index = 0;
  MapKernel kernel = nullptr;
  std::vector<Link> links{};
  int share = 0;  ///< Of a tile's prefetching that happens during it, out of `Prefetcher::whole`.
};

/// The subtrees that a fold has finished but not yet joined, the longest first. It works as a
/// binary counter does: a new subtree is joined to the top one while the two are equally long.
/// After seven tiles it holds subtrees of 4, 2 and 1. Each level has one state for each row of the
/// block.
struct Stack {
  FoldChoice fold;
  std::int64_t offset = 0;
  std::int64_t level_bytes = 0;
  std::array<std::int64_t, numerics::max_fields> field_offsets{};
  /// Where its states lie among all those of a piece in the workspace, in bytes per row.
  std::int64_t saved_offset = 0;
};

/// How much of a stack is in use.
struct Levels {
  int depth;
  std::array<std::int64_t, 64> lengths;  ///< The positions that each has folded.
};

/// One walk over the positions. The last pass has no folds, and stores the outputs.
struct Pass {
  std::vector<Step> row_steps;  ///< Run once, first, on one line with an element for each row.
  std::vector<Step> tile_steps;
  std::vector<int> stacks;
  std::vector<int> streams;  ///< The large operands that it walks through.
  double start = 0;          ///< The part of a block's work that comes before it.
  double weight = 0;         ///< The part that it does.
  /// Whether it may end before the last tile: its folds can be settled, and it leaves nothing else.
  bool can_settle = false;
};

struct alignas(cache_line) Constant {
  std::array<std::byte, packet * 8> bytes;
};

/// How an output is written past the caches.
enum class Bypass : std::uint8_t {
  None,
  IfAligned,  ///< By the step that computes it.
  ByCopy,     ///< From a buffer, whose padded lines are put end to end.
};

struct TileCode {
  const InstructionSet* isa;
  Tiling tiling;
  std::int64_t length;
  int input_count;
  int main;  ///< As in the layout.
  std::vector<Access> operands;
  std::vector<Slot> slots;
  std::vector<Constant> constants;
  std::vector<Stack> stacks;
  std::vector<ScanStack> scans;
  std::vector<Pass> passes;
  std::vector<Bypass> bypasses;  ///< For each operand.
  std::vector<int> kept_slots;   ///< The slots of `Storage::Kept`.
  std::vector<int> streams;      ///< Every large operand, where a block is one tile.
  Range stack_area;  ///< In the scratch, which starts with one `TileView` for each slot.
  std::int64_t levels_offset = 0;  ///< Of the `Levels` of each stack.
  std::int64_t panel_offset = 0;
  std::int64_t scratch_bytes = 0;
  std::int64_t state_bytes = 0;  ///< Of one row, over all folds.

  /// In the order in which they first run.
  std::vector<const Step*> steps() const;

  bool is_one_tile() const { return tiling.positions == length; }
};

TileCode compile_tile_code(const graph::FoldTask& task, Tiling tiling, const InstructionSet& isa);

/// The same with each fold as a scan, for the graph of a `ScanTask`. A piece is one tile or all.
TileCode compile_scan_code(const graph::FoldTask& task, Tiling tiling, const InstructionSet& isa);

/// Joins neighbouring float32 maps into chains, and marks the outputs that are written past the
/// caches.
void join_chains(TileCode& code);

/// Gives the slots and stacks their offsets in the scratch.
void lay_out_scratch(TileCode& code);

/// Finds the operands worth prefetching, and gives each step a share in keeping with its cost.
void share_prefetching(TileCode& code);

/// One line for each step.
std::string to_string(const TileCode& code);

}  // namespace treefold::cpu
