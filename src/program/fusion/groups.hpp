// The second of fusion's two passes. It groups a program's statements into kernels, each over one
// domain and one set of reduced axes.
#pragma once

#include <vector>

#include "program/fusion/axis_map.hpp"
#include "program/module.hpp"

namespace treefold::program {

/// Bounds on one kernel, beside `max_operands`, which keep its registers and compile time small.
inline constexpr int max_fused_nodes = 256;
inline constexpr int max_fused_folds = 8;
inline constexpr int max_fused_rounds = 4;

/// A tensor as one kernel reads or writes it. One tensor can have two uses: in a square domain, a
/// vector may run along either axis.
struct TensorUse {
  ValueId value = 0;
  AxisSet axis_map;

  friend bool operator==(const TensorUse&, const TensorUse&) = default;
};

/// A statement in a group.
struct Member {
  int statement = 0;
  AxisSet axis_map;                 ///< Of its results.
  std::vector<TensorUse> operands;  ///< In the order of `Statement::reads`.

  friend bool operator==(const Member&, const Member&) = default;
};

struct FusionGroup {
  /// False for one statement that no graph can express: a view, top-k, matmul or all-reduce.
  bool is_graph = true;
  Dims domain;
  AxisSet reduced;
  std::vector<Member> members;  ///< In the program's order.
  std::vector<TensorUse> loads;
  std::vector<TensorUse> stores;  ///< Each covers the domain, or its kept axes.
};

/// The groups of the live statements, in an order in which they can run. Without `fuse`, each has
/// one statement. No group spans two chips, or holds a collective's addition and anything else.
std::vector<FusionGroup> find_groups(const Module& module, bool fuse);

}  // namespace treefold::program
