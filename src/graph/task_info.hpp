// All that the runtime and the tuner know of a task, whatever its kind.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/axes.hpp"
#include "treefold/view.hpp"

namespace treefold::graph {

struct TaskOperand {
  /// Its type, byte order, lengths and strides along the axes of the domain. It has no address.
  TensorView view;
  std::int64_t offset = 0;  ///< Bytes from the pointer that it is run with to coordinate 0.
  int alignment = 1;        ///< What the address of coordinate 0 must be a multiple of.
};

struct TaskInfo {
  std::string_view kind;          ///< Such as "reduce" or "matmul".
  std::string_view layout_class;  ///< Such as "rows". Tasks of two classes never share a tuning.
  std::string layout;             ///< Lengths and strides in words, for `explain`.
  std::uint64_t arithmetic = 0;   ///< A hash of what is computed, apart from lengths and strides.

  Dims shape;       ///< The domain: the axes that the task's loops run over.
  AxisSet reduced;  ///< Those of them along which elements are combined.

  /// Inputs, then outputs. A task with nothing to write has none, and reaches no back end.
  std::vector<TaskOperand> operands;
  int inputs = 0;
  int main = 0;  ///< The operand whose layout matters most to speed.

  /// Tensors that the task was made with but has no operand for, such as outputs of no elements.
  std::vector<int> dropped;
};

}  // namespace treefold::graph
