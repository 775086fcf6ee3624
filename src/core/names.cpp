// The names of the core enumerations.
#include "core/names.hpp"

#include <algorithm>
#include <charconv>
#include <ostream>

#include "core/fail.hpp"
#include "treefold/dtype.hpp"
#include "treefold/strategy.hpp"
#include "treefold/version.hpp"

namespace treefold {
namespace {

constexpr auto dtype_names = [] {
  std::array<std::string_view, dtype_table.size()> names;
  for (const DTypeInfo& type : dtype_table) names[static_cast<int>(type.id)] = type.name;
  return names;
}();
static_assert(std::ranges::all_of(all_dtypes,
                                  [](DType type) { return dtype_info(type).id == type; }),
              "the rows of `dtype_table` must be in the order of their ids");

constexpr std::array<std::string_view, 3> device_names{"cpu", "cuda", "opencl"};

constexpr std::array<std::string_view, 4> strategy_names{"unit", "plane", "shared", "shared-plane"};

}  // namespace

int find_name(std::string_view what, std::string_view name, std::span<const std::string_view> names,
              ErrorKind kind) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found != names.end()) return static_cast<int>(found - names.begin());
  std::string choices;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i > 0) choices += i + 1 < names.size() ? ", " : " or ";
    choices += names[i];
  }
  fail(kind, "unknown {} \"{}\"; use {}", what, name, choices);
}

std::string_view version() { return TREEFOLD_VERSION; }

std::string_view to_string(DType type) { return dtype_names.at(static_cast<int>(type)); }

DType parse_dtype(std::string_view name) {
  return all_dtypes[find_name("type", name, dtype_names, ErrorKind::InvalidType)];
}

std::string to_string(Device device) {
  if (device == Device{}) return "cpu";
  return fmt::format("{}:{}", device_names.at(static_cast<int>(device.kind)), device.index);
}

Device parse_device(std::string_view name) {
  const std::size_t colon = name.find(':');
  Device device{static_cast<DeviceKind>(find_name("device", name.substr(0, colon), device_names))};
  if (colon == std::string_view::npos) return device;
  const char* last = name.data() + name.size();
  const auto [end, error] = std::from_chars(name.data() + colon + 1, last, device.index);
  const bool second_cpu = device.kind == DeviceKind::Cpu && device.index != 0;
  if (error != std::errc{} || end != last || device.index < 0 || second_cpu) {
    fail(ErrorKind::InvalidArgument, "bad device \"{}\"; use cpu, cuda[:N] or opencl[:N]", name);
  }
  return device;
}

std::string_view to_string(ReduceStrategy strategy) {
  return strategy_names[(strategy.use_planes ? 1 : 0) + (strategy.shared ? 2 : 0)];
}

ReduceStrategy parse_strategy(std::string_view name) {
  const int index = find_name("strategy", name, strategy_names);
  return {.use_planes = index % 2 == 1, .shared = index >= 2};
}

std::ostream& operator<<(std::ostream& out, ReduceStrategy strategy) {
  return out << to_string(strategy);
}

}  // namespace treefold
