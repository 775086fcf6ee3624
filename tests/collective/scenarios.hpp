// What every transport must do. All ranks make these calls together, and each checks its own
// results. Tensors are on the group's device.
#pragma once

#include "treefold/group.hpp"

namespace treefold::test {

void check_all_reduce(Group& group);
void check_reduce_sharded(Group& group);
void check_errors(Group& group);

}  // namespace treefold::test
