// A graph bound to a memory layout: all that a back end is asked to run.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/axes.hpp"
#include "plan/graph.hpp"
#include "treefold/view.hpp"

namespace treefold::plan {

/// Where one input or output lies, relative to the pointer that it is run with.
struct Operand {
  std::int64_t offset = 0;  ///< Bytes to add to that pointer to reach coordinate 0.
  int alignment = 1;        ///< Of the pointer plus `offset`, up to `max_alignment`.
  Dims kept_strides;        ///< In bytes.
  Dims reduced_strides;     ///< In bytes; all 0 for an operand of row scope.
  bool byte_swapped = false;
};

/// Which axis of the main input is densest in memory.
enum class LayoutClass : std::uint8_t {
  Empty,        ///< There is nothing to write. Back ends never see this class.
  Elementwise,  ///< Rows have one position.
  Rows,         ///< The last reduced axis: neighbours in memory are neighbours in the tree.
  Columns,      ///< The last kept axis: neighbours in memory belong to different outputs.
  Transposed,   ///< An earlier reduced axis, which the order forbids moving.
};

/// The domain after dropping axes of length 1 and merging those that every operand allows. `kept`
/// and `reduced` each have at least one axis. Kept axes are sorted by the main input's strides,
/// densest last; reduced axes keep their order unless no order can change a bit.
struct Layout {
  LayoutClass kind = LayoutClass::Empty;
  Dims kept;
  Dims reduced;
  std::int64_t rows = 0;    ///< The product of `kept`.
  std::int64_t length = 0;  ///< Positions in a row; at least 1.
  /// Position p is element `first + p` in row-major order of `reduced`. Without a window, or with
  /// one reduced axis, `first` is 0 and `length` is the product of `reduced`.
  std::int64_t first = 0;
  std::vector<Operand> operands;  ///< The graph's inputs, then its outputs.
  int main = 0;  ///< The operand with the most distinct elements; an input on a tie.
  /// Operands given to `make_task` that are left out here: outputs at each of no positions.
  std::vector<int> dropped;

  bool is_window() const { return length != element_count(reduced); }
  int densest_reduced_axis() const;  ///< Of the main operand.
  /// The positions from one index of a reduced axis to the next.
  std::int64_t positions_after(int axis) const;
};

struct Task {
  Graph graph;
  Layout layout;
};

/// A range of the reduced order, folded as if it were the whole row. It must not be empty.
struct Window {
  std::int64_t first = 0;
  std::int64_t length = 0;
};

/// Binds a graph to its operands, inputs first, of which it reads the strides, byte order and
/// alignment. An operand of element scope must broadcast to `shape`, and one of row scope to
/// `shape` with a length of 1 along `reduced`. The graph is pruned, and rows of no positions are
/// dealt with here.
Task make_task(const Graph& graph, const Dims& shape, AxisSet reduced,
               std::span<const TensorView> operands, std::optional<Window> window = {});

/// The axis whose stride is the shortest other than 0. The last axis wins a tie, and then the
/// first.
int densest_axis(const Dims& strides);

/// For each operand, whether the graph touches it: an input may feed no output.
std::vector<bool> used_operands(const Graph& graph);

/// The bytes that a task must read and write, each once.
std::int64_t bytes_moved(const Task& task);

/// Sorted selection along one axis. It is no fold, so back ends implement it apart.
struct TopKTask {
  DType type = DType::Float32;        ///< Of the input.
  DType value_type = DType::Float32;  ///< The same, but float32 for float8.
  DType index_type = DType::Int64;    ///< Int32 or Int64.
  std::int64_t k = 1;                 ///< From 1 to the length.
  bool largest = true;
  /// One reduced axis. Operands are the input, the values and the indices; the results step along
  /// their `k` places by their reduced stride. NaN is the greatest value, -0 equals +0, and among
  /// equals the lowest index comes first. A value is its element, but a NaN is the canonical one.
  Layout layout;
};

/// The layout of a `TopKTask` over the input, the values and the indices.
Layout make_topk_layout(std::span<const TensorView> operands, int axis);

std::string_view to_string(LayoutClass kind);
std::string to_string(const Layout& layout);

}  // namespace treefold::plan
