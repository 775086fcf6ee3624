#include "backend/opencl/devices.hpp"

#include <algorithm>
#include <array>

#include "backend/opencl/opencl.hpp"
#include "core/fail.hpp"
#include "core/float_environment.hpp"
#include "core/integers.hpp"

namespace treefold::opencl {
namespace {

// From the extensions cl_intel_required_subgroup_size and cl_amd_device_attribute_query.
constexpr cl_device_info sub_group_sizes_intel = 0x4108;
constexpr cl_device_info wavefront_width_amd = 0x4043;

std::string text_property(cl_device_id device, cl_device_info name) {
  return query_text(api().clGetDeviceInfo, device, name);
}

bool has_extension(cl_device_id device, const std::string& name) {
  const std::string all = " " + text_property(device, CL_DEVICE_EXTENSIONS) + " ";
  return all.find(" " + name + " ") != std::string::npos;
}

/// The least and greatest width that the compiler may give a sub-group; 0 without shuffles.
std::pair<int, int> plane_widths(cl_device_id device) {
  if (!has_extension(device, "cl_khr_subgroup_shuffle") &&
      !has_extension(device, "cl_intel_subgroups")) {
    return {0, 0};
  }
  const auto sizes = query_list<std::size_t>(api().clGetDeviceInfo, device, sub_group_sizes_intel);
  if (!sizes.empty()) return {std::ranges::min(sizes), std::ranges::max(sizes)};
  if (const auto width = property<cl_uint>(device, wavefront_width_amd)) return {width, width};
  // Nothing else promises a width: it may be anything up to the whole work-group.
  return {1, property<std::size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE)};
}

std::string refusal_of(cl_device_id device) {
  const std::string language = text_property(device, CL_DEVICE_OPENCL_C_VERSION);
  if (language < "OpenCL C 1.2") return fmt::format("it has {}, not 1.2 or later", language);
  if (property<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) == 0) return "it has no compiler";
  if (property<cl_bool>(device, CL_DEVICE_ENDIAN_LITTLE) == 0) return "it is big-endian";
  if (text_property(device, CL_DEVICE_PROFILE) != "FULL_PROFILE" &&
      !has_extension(device, "cles_khr_int64")) {
    return "it lacks 64-bit integers";
  }
  return arithmetic_refusal(property<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG));
}

/// Calls a `clGet...IDs` function. It fails when there is nothing to list.
template <typename Id, typename Function, typename... Args>
std::vector<Id> list_ids(Function function, Args... args) {
  cl_uint count = 0;
  if (function(args..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Id> ids(count);
  check(function(args..., count, ids.data(), nullptr), "list the devices");
  return ids;
}

}  // namespace

std::vector<cl_device_id> device_ids() {
  // Some drivers start their threads here, and are not safe to start from two threads at once.
  static const std::vector<cl_device_id> found = [] {
    const DefaultFloatEnvironment float_environment;
    std::vector<cl_device_id> ids;
    for (cl_platform_id platform : list_ids<cl_platform_id>(api().clGetPlatformIDs)) {
      const auto more = list_ids<cl_device_id>(api().clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL);
      ids.insert(ids.end(), more.begin(), more.end());
    }
    std::ranges::stable_partition(ids, [](cl_device_id device) {
      return (property<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
    });
    return ids;
  }();
  return found;
}

std::string arithmetic_refusal(cl_device_fp_config flags) {
  constexpr std::array<std::pair<cl_device_fp_config, const char*>, 5> needs{{
      {CL_FP_DENORM, "subnormals"},
      {CL_FP_INF_NAN, "infinities and NaNs"},
      {CL_FP_ROUND_TO_NEAREST, "rounding to nearest"},
      {CL_FP_FMA, "fused multiply-add"},
      {CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, "correctly rounded divide and square root"},
  }};
  std::string refusal;
  for (const auto& [flag, name] : needs) {
    if ((flags & flag) == 0) refusal.append(refusal.empty() ? "its float32 lacks " : ", ") += name;
  }
  return refusal;
}

DeviceInfo describe(cl_device_id device, int index) {
  auto* const platform = property<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  const auto [min_width, max_width] = plane_widths(device);
  return {
      .device = {DeviceKind::OpenCl, index},
      .name = text_property(device, CL_DEVICE_NAME),
      .architecture = text_property(device, CL_DEVICE_VERSION),
      .driver = query_text(api().clGetPlatformInfo, platform, CL_PLATFORM_NAME) + " " +
                text_property(device, CL_DRIVER_VERSION),
      .compute_units = static_cast<int>(property<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS)),
      .min_plane_width = min_width,
      .max_plane_width = max_width,
      .memory_bytes = property<std::int64_t>(device, CL_DEVICE_GLOBAL_MEM_SIZE),
      .cache_bytes = property<std::int64_t>(device, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE),
      .has_float64 = has_extension(device, "cl_khr_fp64"),
      .refusal = refusal_of(device),
  };
}

gpu::Capabilities capabilities_of(cl_device_id device) {
  const auto limit = [&](cl_device_info name, std::int64_t cap) {
    return static_cast<int>(std::min(property<std::int64_t>(device, name), cap));
  };
  // A kernel that needs many registers gets fewer threads than the device's limit; 256 is the most
  // that every vendor grants to any kernel.
  return {
      .dialect = gpu::Dialect::OpenCl,
      .max_block_threads = static_cast<int>(floor_pow2(limit(CL_DEVICE_MAX_WORK_GROUP_SIZE, 256))),
      .max_shared_bytes = limit(CL_DEVICE_LOCAL_MEM_SIZE, 48 << 10),
      .max_parameter_bytes = limit(CL_DEVICE_MAX_PARAMETER_SIZE, 4096)};
}

std::vector<DeviceInfo> list_devices() {
  std::vector<cl_device_id> ids;
  try {
    ids = device_ids();
  } catch (const Error&) {
    return {};
  }
  std::vector<DeviceInfo> found;
  found.reserve(ids.size());
  for (cl_device_id id : ids) found.push_back(describe(id, static_cast<int>(found.size())));
  return found;
}

}  // namespace treefold::opencl
