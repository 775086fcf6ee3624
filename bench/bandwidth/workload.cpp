#include "workload.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>
#include <stdexcept>

namespace bench {

using treefold::Dims;

namespace {

Dims to_dims(const nlohmann::json& list) { return Dims(list.get<std::vector<std::int64_t>>()); }

Workload to_workload(const nlohmann::json& entry, bool gpu_shapes) {
  const Dims shape = to_dims(entry.at(gpu_shapes ? "gpu_shape" : "cpu_shape"));
  Dims every_axis = shape;
  std::iota(every_axis.begin(), every_axis.end(), 0);
  return {.op = treefold::parse_reduction(entry.at("op").get<std::string>()),
          .input = {treefold::parse_dtype(entry.at("dtype").get<std::string>()), shape},
          .axes = entry.at("axes").is_null() ? every_axis : to_dims(entry.at("axes"))};
}

}  // namespace

std::string Workload::name() const {
  return fmt::format("{} {} {} over {}", to_string(op), to_string(input.dtype),
                     to_string(input.shape), to_string(axes));
}

MergedShape merge_axes(const Workload& workload) {
  const auto is_reduced = [&](int axis) { return std::ranges::count(workload.axes, axis) > 0; };
  MergedShape merged{.first_is_reduced = is_reduced(0)};
  for (int axis = 0; axis < workload.input.shape.size(); ++axis) {
    if (axis == 0 || is_reduced(axis) != is_reduced(axis - 1)) merged.lengths.push_back(1);
    merged.lengths.back() *= workload.input.shape[axis];
  }
  return merged;
}

std::vector<Workload> read_float_sums(const std::string& path, bool gpu_shapes,
                                      std::int64_t min_bytes) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read the workloads in " + path);
  std::vector<Workload> workloads;
  for (std::string line; std::getline(file, line);) {
    const Workload workload = to_workload(nlohmann::json::parse(line), gpu_shapes);
    const bool is_sum =
        workload.op == treefold::Reduction::Sum || workload.op == treefold::Reduction::Mean;
    if (is_sum && is_float(workload.input.dtype) && workload.input.bytes() >= min_bytes) {
      workloads.push_back(workload);
    }
  }
  if (workloads.empty()) throw std::runtime_error(path + " has no large float sum or mean");
  return workloads;
}

}  // namespace bench
