// The kernel that each statement would choose for itself, looking only at what comes before it.
#pragma once

#include <vector>

#include "ir/listing.hpp"
#include "plan/footprint.hpp"

namespace treefold::plan {

/// The domain and reduced axes of one reduction, or of a map that follows none.
struct Space {
  Dims shape;  ///< As the program has it, with its axes of length 1.
  AxisSet axes;
  /// Tensors of this shape that meet in a statement are one family, named by one of them. Spaces of
  /// one family are likely to read the same memory, and so gain from sharing a pass.
  ir::ValueId family = 0;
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

struct Habitat {
  int space = -1;     ///< An index into `Habitats::spaces`; -1 if no graph can hold the statement.
  AxisSet footprint;  ///< Of its results in that space.
  Cost cost;
};

struct Habitats {
  std::vector<Space> spaces;
  std::vector<Habitat> of_statement;
};

/// A map inherits the space of the latest reduction that it follows and fits in. That lets fusion,
/// which works backwards, open a kernel with its final domain and axes.
Habitats find_habitats(const ir::Listing& listing);

/// Whether the statement is a reshape that only adds or drops axes of length 1.
bool is_trivial_reshape(const ir::Listing& listing, const ir::Statement& statement);

}  // namespace treefold::plan
