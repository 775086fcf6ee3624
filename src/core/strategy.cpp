#include "treefold/strategy.hpp"

#include "core/fail.hpp"

namespace treefold {

ReduceStrategy ReduceStrategy::for_device(const DeviceInfo& device, bool shared) {
  const bool fixed = device.max_plane_width > 0 && device.min_plane_width == device.max_plane_width;
  return {.use_planes = fixed, .shared = shared};
}

ReduceStrategy ReduceStrategy::validate(const DeviceInfo& device) const {
  if (!use_planes) return *this;
  if (device.max_plane_width == 0) {
    fail(ErrorKind::PlanesUnavailable,
         "PlanesUnavailable: strategy {} needs planes, and {} ({}) has none; use unit or shared",
         to_string(*this), to_string(device.device), device.name);
  }
  if (device.min_plane_width != device.max_plane_width) {
    fail(ErrorKind::ImprecisePlaneDim,
         "ImprecisePlaneDim: strategy {} needs planes of a fixed width, and on {} ({}) it varies "
         "from {} to {}; use unit or shared",
         to_string(*this), to_string(device.device), device.name, device.min_plane_width,
         device.max_plane_width);
  }
  return *this;
}

}  // namespace treefold
