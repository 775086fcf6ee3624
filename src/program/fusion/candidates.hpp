// The first of fusion's two passes. Going forwards, it finds the kernel that each statement would
// choose for itself, looking only at what comes before it. groups.hpp has the second.
#pragma once

#include <vector>

#include "program/fusion/axis_map.hpp"
#include "program/module.hpp"

namespace treefold::program {

/// What a kernel loops over: the domain and reduced axes of one reduction, or the shape of a map
/// that follows no reduction.
struct IterationSpace {
  Dims shape;  ///< As the program has it, with its axes of length 1.
  AxisSet axes;
  /// Tensors of one shape that meet in a statement form a *family*, which is named by one of them.
  /// Spaces of one family are likely to read the same memory, and so gain from sharing a pass.
  ValueId family = 0;
  bool has_rows = false;  ///< It is the space of a statement that `runs_along_rows`.

  Dims domain() const { return squeezed(shape); }
  AxisSet reduced() const { return squeezed_axes(shape, axes); }
  /// The axis maps of a tensor with one element for each position, and with one for each row.
  AxisSet everywhere() const { return every_axis(domain().size()); }
  AxisSet rows() const { return everywhere() & ~reduced(); }
};

/// What a statement adds to a graph.
struct Cost {
  int nodes = 0;
  int folds = 0;
  int rounds = 0;
};

struct FusionCandidate {
  /// An index into `FusionCandidates::spaces`; -1 if no graph can hold the statement.
  int space = -1;
  AxisSet axis_map;  ///< Of its results in that space.
  Cost cost;
};

struct FusionCandidates {
  std::vector<IterationSpace> spaces;
  std::vector<FusionCandidate> of_statement;
};

/// A map inherits the space of the latest reduction that it follows and fits in. That lets fusion,
/// which works backwards, open a kernel with its final domain and axes.
FusionCandidates find_candidates(const Module& module);

/// Whether a statement needs a kernel with its own reduced axes. `positions` takes its whole shape
/// for one row, along which the graph counts.
constexpr bool runs_along_rows(Opcode opcode) {
  return opcode == Opcode::Reduce || opcode == Opcode::Positions;
}

/// Whether the statement is a reshape that only adds or drops axes of length 1.
bool is_trivial_reshape(const Module& module, const Statement& statement);

}  // namespace treefold::program
