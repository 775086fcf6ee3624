// The kernel that each statement would choose for itself, looking only at what comes before it.
#pragma once

#include <vector>

#include "program/fusion/axis_map.hpp"
#include "program/module.hpp"

namespace treefold::program {

/// The domain and reduced axes of one reduction, or of a map that follows none.
struct Space {
  Dims shape;  ///< As the program has it, with its axes of length 1.
  AxisSet axes;
  /// Tensors of this shape that meet in a statement are one family, named by one of them. Spaces of
  /// one family are likely to read the same memory, and so gain from sharing a pass.
  ValueId family = 0;
  bool has_folds = false;

  Dims domain() const { return squeezed(shape); }
  AxisSet reduced() const { return squeezed_axes(shape, axes); }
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
  int space =
      -1;  ///< An index into `FusionCandidates::spaces`; -1 if no graph can hold the statement.
  AxisSet axis_map;  ///< Of its results in that space.
  Cost cost;
};

struct FusionCandidates {
  std::vector<Space> spaces;
  std::vector<FusionCandidate> of_statement;
};

/// A map inherits the space of the latest reduction that it follows and fits in. That lets fusion,
/// which works backwards, open a kernel with its final domain and axes.
FusionCandidates find_candidates(const Module& module);

/// Whether the statement is a reshape that only adds or drops axes of length 1.
bool is_trivial_reshape(const Module& module, const Statement& statement);

}  // namespace treefold::program
