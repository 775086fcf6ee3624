#pragma once

#include "machine.hpp"

namespace bench {

/// Eigen's tensor reduction on a thread pool of its own. Empty if the merged shape has more than
/// three axes.
Kernel eigen_kernel(const Workload& workload, int threads);

}  // namespace bench
