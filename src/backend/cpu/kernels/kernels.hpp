// The loops that tile code is made of, compiled once for each instruction set.
//
// A tile has `lines` lines of `width` elements. Either a line is part of one row and folds run
// *along* it, or a line is one position of many rows and folds run *across* the lines.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "backend/cpu/kernels/prefetcher.hpp"
#include "graph/graph.hpp"

namespace treefold::cpu {

/// A *packet* is this many elements, which is a whole number of vectors on every instruction set.
/// Maps and folds have no tail loops: they read and write each line up to a whole packet.
inline constexpr std::int64_t packet = 32;

/// One value over a tile. Its elements need not be aligned, and a bool is true if it is not 0.
struct TileView {
  std::byte* data;
  std::int64_t line;  ///< Bytes between lines.
  bool repeats;       ///< Whether each line is one packet, over and over.
  /// Whether chains and 8-byte copies write it past the caches. Its lines are then aligned.
  bool streams = false;
};

struct Extent {
  std::int64_t lines;
  std::int64_t width;
};

/// `out` may be one of the arguments.
using MapKernel = void (*)(const TileView& out, const TileView& a, const TileView& b,
                           const TileView& c, const Extent& extent, Prefetcher& prefetcher);

/// One step of a chain, which loads a float32 value, works on it, and stores it.
struct Link {
  enum class Action : std::uint8_t { Load, Add, Sub, Mul, Div, Exp, Store };
  enum class Form : std::uint8_t {
    Float32,
    Float16,
    BFloat16,
    Scalar,     ///< A float32 view that repeats.
    Canonical,  ///< Float32, stored with canonical NaNs.
  };

  static constexpr std::size_t most = 16;

  Action action;  ///< `Exp` is `Op::ExpNonPositive`.
  Form form = Form::Float32;
  int slot = 0;  ///< The view of its operand.

  bool reads_slot() const { return action != Action::Exp && action != Action::Store; }
};

/// One axis of a copy, with its strides in bytes.
struct CopyAxis {
  std::int64_t count;
  std::int64_t to;
  std::int64_t from;

  friend bool operator==(const CopyAxis&, const CopyAxis&) = default;
};

/// Writes only the elements that it copies, and reads only from the first of them to the last.
using CopyKernel = void (*)(std::byte* to, const std::byte* from, CopyAxis a, CopyAxis b,
                            Prefetcher& prefetcher);

/// Copies elements from a *window* of two vectors. Each move stores some lanes of one vector.
struct Shuffle {
  static constexpr std::int64_t vector_bytes = 64;
  static constexpr std::int64_t window_bytes = 2 * vector_bytes;

  struct Move {
    /// For each lane, which element of the window it takes, as an integer of the lane's size.
    alignas(vector_bytes) std::array<std::uint8_t, vector_bytes> indices;
    std::uint32_t lanes;  ///< A bit for each one that is stored.
    std::int64_t to;
  };

  std::array<Move, 16> moves;
  std::int64_t count;  ///< Of the moves.
  std::int64_t elements;
  std::uint64_t lanes;  ///< A bit for each element of the window that is read.
};

/// Runs a shuffle at each step along `a` and `b`. It touches no other bytes.
using ShuffleKernel = void (*)(std::byte* to, const std::byte* from, const Shuffle& shuffle,
                               CopyAxis a, CopyAxis b, Prefetcher& prefetcher);

/// Turns the bits of an element into a signed integer, its *key*, such that the greater key wins.
struct Ranking {
  std::int64_t keep = -1;      ///< Clears the sign, to rank by magnitude.
  std::int64_t flip = 0;       ///< Reverses the order, or makes an unsigned one signed.
  std::int64_t greatest = 0;   ///< Of a float that is not NaN; 0 for integers.
  bool nan_wins = true;        ///< Whether a NaN ranks above every number, or below.
  std::uint8_t ceiling = 255;  ///< Of integers of one byte: any greater byte counts as this.
};

Ranking ranking_for(DType type, bool largest);

/// A question about an element: whether its `keep` bits, as an unsigned integer, exceed `limit`.
/// That tells zeros from other elements, and numbers from NaNs.
struct Test {
  std::int64_t keep = -1;
  std::int64_t limit = 0;
  bool is_negated = false;
};

/// The fields of one state per row, each an array.
using States = std::array<std::byte*, numerics::max_fields>;

/// A range of a tile's positions, to be folded to one state per row.
struct FoldArgs {
  std::array<TileView, numerics::max_fields> in;  ///< None repeats.
  Extent extent;
  std::int64_t position;  ///< Of its first element. Packets start at multiples of `packet`.
  Ranking ranking;
  Test test;
  bool resumes = false;  ///< Whether the states already hold the positions before it.
  /// Folds along lines prefetch this many bytes ahead of their loads; see `fetch_ahead`.
  std::int64_t lead = 0;
};

/// Two neighbouring subtrees of some rows.
struct SubtreePair {
  std::int64_t rows;
  std::int64_t left_length;
  std::int64_t right_length;
  Ranking ranking;
};

/// The next lines of some columns, in each of which subtrees start at a different line.
/// schedule/skewed_columns.hpp has a picture.
struct SkewedLines {
  static constexpr std::int64_t count = 16;

  std::array<const std::byte*, count> lines{};
  std::int64_t width;          ///< At least 16. Nothing beyond it is read.
  const std::int32_t* phases;  ///< How many lines before the first each column's subtree starts.
  int levels;                  ///< Of a subtree; at least 4.
  std::int64_t index;          ///< Of these lines, among the groups of `count`.
};

/// The ranges of positions that a kernel can fold in one call.
enum class FoldRanges : std::uint8_t {
  FullSubtrees,  ///< Those whose length is a power of two.
  Subtrees,      ///< Those, and the last of a row whatever its length.
  Any,           ///< Any range: the combiner is associative.
  Following,     ///< Any range, which it can add to the states of the range before.
};

struct FoldKernel {
  void (*fold)(const States& out, const FoldArgs& args, Prefetcher& prefetcher);
  /// Combines each state of `right` into the one before it, in `left`.
  void (*merge)(const States& left, const States& right, const SubtreePair& pair);
  FoldRanges ranges;
  std::int64_t max_length;  ///< In positions; a power of two.
  /// Finishing a range along a line takes about as long as transposing this many elements.
  std::int64_t overhead = 0;
  /// Trees only. `out` is written when a subtree is complete. `carries` lasts from call to call,
  /// and has two states for each level of each of `width + packet` columns.
  void (*fold_skewed)(const States& out, const States& carries, const SkewedLines& in,
                      Prefetcher& prefetcher) = nullptr;
  /// Whether so many rows are all *settled*: no later element could change their states. A kernel
  /// that has this also stops reading a line once that is settled.
  bool (*is_settled)(const States& states, std::int64_t rows, const Ranking& ranking) = nullptr;

  bool is_tree() const {
    return ranges == FoldRanges::FullSubtrees || ranges == FoldRanges::Subtrees;
  }
};

/// What a tree of floats computes from its source.
enum class Tree : std::uint8_t {
  Sum,
  SumOfSquares,
  SumOfNumbers,      ///< It skips NaNs.
  SumOfProducts,     ///< Of two sources.
  Product,           ///< `Combiner::ScaledMul`.
  Moments,           ///< Its states hold no count, since nothing is skipped.
  MomentsOfNumbers,  ///< It skips NaNs, and counts the rest.
};

/// It lists the kernels of folds. Other kinds of task find theirs as kernels/targets.hpp says.
struct InstructionSet {
  int target;
  std::string_view name;
  int vector_bytes;

  /// An element-wise op on operands of `type`, apart from the conversions.
  MapKernel (*map)(graph::Op op, DType type);
  /// `Cast` and `RoundToOdd`. Between equal types it copies, and makes NaNs and bools canonical, as
  /// a cast to a 16-bit float does too.
  MapKernel (*convert)(graph::Op op, DType from, DType to);
  MapKernel (*swap_bytes)(int size);
  void (*chain)(std::span<const Link> links, const TileView* views, Extent extent,
                Prefetcher& prefetcher);
  CopyKernel (*copy)(int size);
  /// Puts lines of at least a cache line end to end, with streaming stores.
  void (*stream_lines)(std::byte* to, const TileView& from, Extent extent, int size,
                       Prefetcher& prefetcher);
  ShuffleKernel (*shuffle)(int size);  ///< It gives null if there is none.
  /// Writes `count` int64 values that rise from `first` by `step`.
  void (*sequence)(std::byte* to, std::int64_t count, std::int64_t first, std::int64_t step);

  /// The folds that those below do not cover, from the fields of their states.
  FoldKernel (*fold)(numerics::Combiner combiner, DType type, bool along);
  /// From floats of `type`, or of half its size.
  FoldKernel (*tree)(Tree tree, DType source, DType type, bool along);
  /// From any integer type or bool, to 64 bits.
  FoldKernel (*integer_sum)(DType source, bool along);
  /// The element of any type that ranks highest, as it is, and perhaps its position.
  FoldKernel (*extremum)(DType source, bool with_index, bool along);
  /// Along lines: the greatest and the least float. It takes the ranking of the greatest.
  FoldKernel (*bounds)(DType source);
  /// How many elements of `size` bytes pass the test.
  FoldKernel (*count)(int size, bool along);
  /// Whether any of them does, or else `all`.
  FoldKernel (*search)(int size, bool all, bool along);
};

/// Those that both this build and this processor have, the best first.
std::span<const InstructionSet> supported_instruction_sets();

}  // namespace treefold::cpu
