// The checks that a rank can make on its own arguments, without hearing from the others. Each
// throws an error whose message starts with `caller`.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "treefold/group.hpp"

namespace treefold::collective {

/// Both views are sound and of one type, and `out` can be written to.
void check_result(std::string_view caller, const TensorView& x, const TensorView& out);

/// `whole` has as many elements as one `part` from each rank.
void check_part(std::string_view caller, const TensorView& part, const TensorView& whole,
                int ranks);

void check_all_reduce(std::span<const TensorView> xs, std::span<const TensorView> outs,
                      const CollectiveOptions& options);

/// Returns the ranks in the order in which the op names them. `known` holds their names.
std::vector<int> check_op(const ir::AllReduceOpIr& op, const TensorView& x,
                          std::span<const ir::DeviceIdIr> known);

}  // namespace treefold::collective
