// Groups a program's statements into kernels, each over one domain and one set of reduced axes.
#pragma once

#include <vector>

#include "program/fusion/axis_map.hpp"
#include "program/module.hpp"

namespace treefold::program {

/// Bounds on one kernel, beside `max_operands`, which keep its registers and compile time small.
inline constexpr int max_fused_nodes = 256;
inline constexpr int max_fused_folds = 8;
inline constexpr int max_fused_rounds = 4;

/// A tensor as one kernel sees it. A square domain can hold one tensor in two ways.
struct Port {
  ValueId value = 0;
  AxisSet axis_map;

  friend bool operator==(const Port&, const Port&) = default;
};

struct Member {
  int statement = 0;
  AxisSet axis_map;            ///< Of its results.
  std::vector<Port> operands;  ///< In the order of `Statement::reads`.

  friend bool operator==(const Member&, const Member&) = default;
};

struct FusionGroup {
  /// False for one statement that no graph can express: a view, top-k, matmul or all-reduce.
  bool is_graph = true;
  Dims domain;
  AxisSet reduced;
  std::vector<Member> members;  ///< In the program's order.
  std::vector<Port> loads;
  std::vector<Port> stores;  ///< Each covers the domain, or its kept axes.
};

/// The groups of the live statements, in an order in which they can run. Without `fuse`, each has
/// one statement. No group spans two chips, or holds a collective's addition and anything else.
std::vector<FusionGroup> find_groups(const Module& module, bool fuse);

}  // namespace treefold::program
