// How the operands of a row-wise kernel lie in memory.
//
// Axes are sorted and merged as far as the order of the tree allows, so that back ends meet
// few cases. A dense [4, 5, 6] tensor that is reduced over its last two axes becomes 4 rows
// of 30 positions.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/axes.hpp"
#include "graph/task_info.hpp"
#include "treefold/view.hpp"

namespace treefold::graph {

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
  /// Operands that `make_fold_task` was given but left out: element outputs, if rows have a
  /// length of 0.
  std::vector<int> dropped;

  bool is_window() const { return length != element_count(reduced); }
  int densest_reduced_axis() const;  ///< Of the main operand.
  /// The positions from one index of a reduced axis to the next.
  std::int64_t positions_after(int axis) const;
};

/// A range of the reduced order, folded as if it were the whole row. It must not be empty.
struct Window {
  std::int64_t first = 0;
  std::int64_t length = 0;
};

/// `operands` all have the shape of the domain, which is not empty. With `any_order`, the reduced
/// axes too are sorted by the strides of the operand `main`.
Layout make_layout(std::span<const TensorView> operands, AxisSet reduced, int main, bool any_order,
                   std::optional<Window> window = {});

/// An operand's type, and its length along the reduced axes if that is not the domain's.
struct OperandType {
  DType type;
  std::optional<std::int64_t> row_length{};
};

/// The parts of a `TaskInfo` that follow from a layout.
TaskInfo layout_info(const Layout& layout, std::span<const OperandType> operands);

/// The axis whose stride is the shortest other than 0. In a tie it is the last axis, if that is
/// among them, and otherwise the first of them.
int densest_axis(const Dims& strides);

std::string_view to_string(LayoutClass kind);
std::string to_string(const Layout& layout);

}  // namespace treefold::graph
