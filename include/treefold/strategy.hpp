#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string_view>

#include "treefold/device.hpp"

namespace treefold {

/// Who works on one output. It changes speed and never bits.
///
/// | `use_planes` | `shared` | Name           | One output is reduced by                        |
/// |--------------|----------|----------------|-------------------------------------------------|
/// | false        | false    | "unit"         | one thread                                      |
/// | true         | false    | "plane"        | a warp or sub-group; on a CPU, a vector's lanes |
/// | false        | true     | "shared"       | a block; on a CPU, several threads              |
/// | true         | true     | "shared-plane" | the planes of a block, or of several threads    |
///
/// Planes are a request: a layout may make them unusable, and `Plan::explain` then says so.
struct ReduceStrategy {
  bool use_planes = false;
  bool shared = false;

  /// Uses planes if the device has them at a fixed width.
  static ReduceStrategy for_device(const DeviceInfo& device, bool shared);
  static ReduceStrategy for_device(Device device, bool shared) {
    return for_device(device_info(device), shared);
  }

  /// Returns this strategy, or throws `PlanesUnavailable` or `ImprecisePlaneDim`.
  ReduceStrategy validate(const DeviceInfo& device) const;
  ReduceStrategy validate(Device device) const { return validate(device_info(device)); }

  friend bool operator==(const ReduceStrategy&, const ReduceStrategy&) = default;
};

std::string_view to_string(ReduceStrategy strategy);
ReduceStrategy parse_strategy(std::string_view name);
std::ostream& operator<<(std::ostream& out, ReduceStrategy strategy);

/// Where a schedule comes from when no strategy is forced.
enum class TuneMode : std::uint8_t {
  Off,     ///< The heuristic.
  Cached,  ///< A stored winner, else the heuristic.
  On,      ///< A stored winner, else tune now and store the result.
};

}  // namespace treefold

template <>
struct std::hash<treefold::ReduceStrategy> {
  std::size_t operator()(treefold::ReduceStrategy strategy) const noexcept {
    return (strategy.use_planes ? 1U : 0U) | (strategy.shared ? 2U : 0U);
  }
};
