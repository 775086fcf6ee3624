// Groups a program's statements into kernels, each over one domain and one set of reduced axes.
#pragma once

#include <vector>

#include "ir/listing.hpp"
#include "plan/footprint.hpp"

namespace treefold::plan {

/// Bounds on one kernel, beside `max_operands`, which keep its registers and compile time small.
inline constexpr int max_fused_nodes = 256;
inline constexpr int max_fused_folds = 8;
inline constexpr int max_fused_rounds = 4;

/// A tensor as one kernel sees it. A square domain can hold one tensor in two ways.
struct Port {
  ir::ValueId value = 0;
  AxisSet footprint;

  friend bool operator==(const Port&, const Port&) = default;
};

struct Member {
  int statement = 0;
  AxisSet footprint;           ///< Of its results.
  std::vector<Port> operands;  ///< In the order of `Statement::reads`.

  friend bool operator==(const Member&, const Member&) = default;
};

struct Cluster {
  /// False for one statement that no graph can express: a view, top-k, matmul or all-reduce.
  bool is_graph = true;
  Dims domain;
  AxisSet reduced;
  std::vector<Member> members;  ///< In the program's order.
  std::vector<Port> loads;
  std::vector<Port> stores;  ///< Each covers the domain, or its kept axes.
};

/// The clusters of the live statements, in an order in which they can run. Without `fuse`, each has
/// one statement. No cluster spans two chips, or holds a collective's addition and anything else.
std::vector<Cluster> find_clusters(const ir::Listing& listing, bool fuse);

}  // namespace treefold::plan
