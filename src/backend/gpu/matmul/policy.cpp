#include "backend/gpu/matmul/policy.hpp"

#include <array>

namespace treefold::gpu::matmul {
namespace {

constexpr auto tensor_core_tiles = std::to_array<TimedTile>({
    // The widest is the fastest for long chains. The others fill the last wave of a smaller result.
    {{.m = 128, .n = 256, .k = 64, .cluster_m = 2}, 9.68},
    {{.m = 128, .n = 192, .k = 64, .cluster_m = 2}, 7.35},
    {{.m = 128, .n = 160, .k = 64, .cluster_m = 2}, 7.21},
    // These two join eight chains without the workspace.
    {{.m = 128, .n = 128, .k = 64, .cluster_m = 2, .shared_levels = 1}, 4.79},
    {{.m = 128, .n = 96, .k = 64}, 3.41},
    // For results of about one wave.
    {{.m = 128, .n = 64, .k = 64}, 1.56},
    {{.m = 64, .n = 128, .k = 64}, 1.56},
    {{.m = 64, .n = 128, .k = 64, .cluster_m = 2, .cluster_n = 2}, 2.62},
    {{.m = 64, .n = 128, .k = 64, .resident = 2}, 1.65, 3.18},
    {{.m = 64, .n = 64, .k = 128, .cluster_m = 2}, 1.47},
    {{.m = 32, .n = 32, .k = 128, .resident = 2}, 0.576, 0.986},
    // For few rows, where the time goes to reading b.
    {{.m = 16, .n = 64, .k = 128, .resident = 2}, 1.28},
    {{.m = 16, .n = 32, .k = 128, .resident = 2}, 1.01},
    {{.m = 16, .n = 16, .k = 256, .resident = 2}, 0.975},
});
static_assert(tensor_core_tiles.size() == max_tiles);

constexpr Costs tensor_core_costs{.item = 690,
                                  .chain = 298,
                                  .result = 0.0401,
                                  .join = 0.00778,
                                  .stored_node = 0.158,
                                  .memory_byte = 3.62e-4,
                                  .cache_byte = 8.8e-5,
                                  .split = 1180,
                                  .partial_byte = 4.61e-4};

// Ordinary tiles are {m, n, k, thread_m, thread_n, resident}.
constexpr auto float32_tiles = std::to_array<TimedTile>({
    {{128, 128, 8, 8, 8, 2}, 99.7, 107},
    {{128, 64, 16, 8, 8, 3}, 49, 58.6},
    {{64, 64, 16, 8, 4, 4}, 23.9, 36},
    {{64, 32, 16, 4, 4, 6}, 13.2, 32.7},
    {{16, 128, 32, 4, 4, 4}, 13.7, 21},
    {{16, 32, 64, 2, 2, 4}, 4.56, 10.3},
    {{4, 32, 128, 1, 1, 4}, 0.816, 5.46},
    {{4, 16, 128, 1, 1, 8}, 0.565, 4.3},
    {{4, 16, 256, 1, 1, 4}, 1.46, 3.55},
});

constexpr Costs ordinary_costs{.item = 856,
                               .chain = 1670,
                               .result = 0.083,
                               .join = 0.00244,
                               .stored_node = 0.101,
                               .memory_byte = 3.19e-4,
                               .cache_byte = 1.93e-4,
                               .split = 1280,
                               .partial_byte = 6.47e-5};

// The times below are estimates from counts of instructions. They only have to rank the tiles.
constexpr auto wide_sum_tiles = std::to_array<TimedTile>({
    {{64, 64, 16, 4, 4, 2}, 50, 60},
    {{16, 32, 32, 2, 2, 4}, 9, 20},
    {{4, 16, 64, 1, 1, 8}, 2, 11},
});

constexpr auto group_step_tiles = std::to_array<TimedTile>({
    {{32, 32, 16, 2, 2, 1}, 160},
    {{4, 32, 32, 1, 1, 4}, 30, 60},
});

constexpr auto opencl_tiles = std::to_array<TimedTile>({{{8, 8, 16, 1, 1, 8}, 4}});

}  // namespace

constinit const Policy tensor_core_policy{tensor_core_tiles, tensor_core_costs};
constinit const Policy float32_policy{float32_tiles, ordinary_costs};
constinit const Policy wide_sum_policy{wide_sum_tiles, ordinary_costs};
constinit const Policy group_step_policy{group_step_tiles, ordinary_costs};
constinit const Policy opencl_policy{opencl_tiles, ordinary_costs, false};

}  // namespace treefold::gpu::matmul
