// Devices, threads and strategies.
#include <nanobind/operators.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "conversions.hpp"
#include "treefold/version.hpp"

namespace treefold::python {
namespace {

using nb::literals::operator""_a;

void bind_device_info(nb::module_& module) {
  nb::class_<DeviceInfo>(module, "DeviceInfo", "A device. It can be passed as `device=`.")
      .def_prop_ro(
          "device", [](const DeviceInfo& info) { return to_string(info.device); },
          "'cpu', 'cuda:0' or 'opencl:1'.")
      .def_ro("name", &DeviceInfo::name)
      .def_ro("architecture", &DeviceInfo::architecture, "On the CPU, the instruction set in use.")
      .def_ro("driver", &DeviceInfo::driver, "The versions of the driver and the kernel compiler.")
      .def_ro("compute_units", &DeviceInfo::compute_units, "Multiprocessors, or usable cores.")
      .def_ro("min_plane_width", &DeviceInfo::min_plane_width, "0 on a device without planes.")
      .def_ro("max_plane_width", &DeviceInfo::max_plane_width)
      .def_ro("memory_bytes", &DeviceInfo::memory_bytes)
      .def_ro("cache_bytes", &DeviceInfo::cache_bytes, "The size of the last-level cache.")
      .def_ro("has_float64", &DeviceInfo::has_float64)
      .def_ro("refusal", &DeviceInfo::refusal, "Why Treefold will not run here; empty if it will.")
      .def("__repr__", [](const DeviceInfo& info) {
        return "<DeviceInfo " + to_string(info.device) + ": " + info.name + ">";
      });
}

DeviceInfo info_of(nb::handle device) {
  return without_gil([named = to_device(device)] { return device_info(named); });
}

void bind_strategy(nb::module_& module) {
  nb::class_<ReduceStrategy>(
      module, "ReduceStrategy",
      "Who works on one output. It changes speed and never bits.\n\n"
      "A plane is a warp or sub-group, or the lanes of a CPU vector. `shared` puts a whole block, "
      "or the CPU's thread team, on one output.")
      .def(nb::init<bool, bool>(), "use_planes"_a = true, "shared"_a = false)
      .def_ro("use_planes", &ReduceStrategy::use_planes)
      .def_ro("shared", &ReduceStrategy::shared)
      .def_static(
          "for_device",
          [](nb::handle device, bool shared) {
            return ReduceStrategy::for_device(info_of(device), shared);
          },
          "device"_a, "shared"_a = false, "Uses planes if the device has them at a fixed width.")
      .def(
          "validate",
          [](ReduceStrategy self, nb::handle device) { return self.validate(info_of(device)); },
          "device"_a, "Returns this strategy, or raises PlanesUnavailable or ImprecisePlaneDim.")
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression)
      .def("__hash__", [](ReduceStrategy self) { return std::hash<ReduceStrategy>{}(self); })
      .def("__str__", [](ReduceStrategy self) { return to_string(self); })
      .def("__repr__",
           [](ReduceStrategy self) {
             return nb::str("ReduceStrategy(use_planes={}, shared={})")
                 .format(self.use_planes, self.shared);
           })
      .def("__reduce__", [](ReduceStrategy self) {
        return nb::make_tuple(nb::type<ReduceStrategy>(),
                              nb::make_tuple(self.use_planes, self.shared));
      });
}

}  // namespace

void bind_devices(nb::module_ module) {
  bind_device_info(module);
  bind_strategy(module);
  module.def("devices", devices, nb::call_guard<NoGil>(),
             "Every device found, the CPU first. A missing driver means no devices of that kind.");
  module.def("set_num_threads", set_num_threads, "n"_a,
             "Limits the threads of later CPU calls. 0 restores the default: TREEFOLD_NUM_THREADS, "
             "or else the number of cores that the process may use.");
  module.def("get_num_threads", num_threads, "The most threads that a CPU call will use.");
  module.def("version", version);
}

}  // namespace treefold::python
