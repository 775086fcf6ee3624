// What every transport must do. All ranks make these calls together, and each checks its own
// results. Tensors are on the group's device.
#pragma once

#include <algorithm>

#include "treefold/group.hpp"

namespace treefold::test {

/// Every case costs a GPU a kernel to compile, so a group with one tries fewer.
inline bool has_gpu(const Group& group) {
  return std::ranges::any_of(group.device_ids(), [](const auto& id) { return id.type_id != 0; });
}

void check_all_reduce(Group& group);
void check_reduce_sharded(Group& group);
void check_errors(Group& group);

}  // namespace treefold::test
