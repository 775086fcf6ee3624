#include "support/workloads.hpp"

#include <nlohmann/json.hpp>
#include <sstream>

#include "support/console.hpp"
#include "support/tensor_text.hpp"
#include "treefold/plan.hpp"

namespace treefold::cli {
namespace {

Dims read_dims(const nlohmann::json& line, const char* field) {
  const nlohmann::json& list = line.at(field);
  const auto is_integer = [](const nlohmann::json& item) { return item.is_number_integer(); };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_integer)) {
    refuse("\"{}\" must be a list of integers", field);
  }
  return Dims(list.get<std::vector<std::int64_t>>());
}

/// Gives the ops that take more tensors dense ones of the usual shapes.
void add_operands(const nlohmann::json& line, Workload& workload) {
  const TensorView& x = workload.input;
  ReduceOptions& options = workload.options;
  if (workload.op == Reduction::Dot) options.other = x;
  if (workload.op == Reduction::LogProb) {
    const ReduceOptions same_axes{.axes = options.axes.list().value_or(Dims{-1})};
    const Dims rows = infer_results(Reduction::Sum, x, same_axes)[0].shape;
    options.ids = TensorView::contiguous(nullptr, DType::Int64, rows);
  }
  if (workload.op != Reduction::RmsNorm && workload.op != Reduction::LayerNorm) return;

  const ReduceOptions keeping{.axes = options.axes.list().value_or(Dims{-1}), .keepdims = true};
  Dims shape = infer_results(Reduction::Sum, x, keeping)[0].shape;
  for (int axis = 0; axis < x.rank(); ++axis) shape[axis] = shape[axis] == 1 ? x.shape[axis] : 1;
  const TensorView along_row = TensorView::contiguous(nullptr, x.dtype, shape);
  if (line.value("weight", true)) options.weight = along_row;
  if (line.value("bias", workload.op == Reduction::LayerNorm)) options.bias = along_row;
}

Workload parse_workload(const nlohmann::json& line, const ReduceOptions& options) {
  const bool on_cpu = options.device.value_or(Device{}).kind == DeviceKind::Cpu;
  const char* own_shape = on_cpu ? "cpu_shape" : "gpu_shape";
  Workload workload{
      parse_reduction(line.at("op").get<std::string>()),
      TensorView::contiguous(nullptr, parse_dtype(line.value("dtype", "float32")),
                             read_dims(line, line.contains(own_shape) ? own_shape : "shape")),
      options};
  if (line.contains("axes") && !line["axes"].is_null()) {
    workload.options.axes = read_dims(line, "axes");
  }
  add_operands(line, workload);
  infer_results(workload.op, workload.input, workload.options);
  return workload;
}

}  // namespace

std::string Workload::name() const {
  const std::optional<Dims>& axes = options.axes.list();
  return fmt::format("{} {}{}", to_string(op), spec_text(input.spec()),
                     axes ? " over " + to_string(*axes) : "");
}

std::vector<Workload> parse_workloads(const std::string& text, const std::string& file_name,
                                      const ReduceOptions& options) {
  std::vector<Workload> workloads;
  std::istringstream lines(text);
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    try {
      workloads.push_back(parse_workload(nlohmann::json::parse(line), options));
    } catch (const std::exception& error) {
      refuse("{}, line {}: {}", file_name, number, error.what());
    }
  }
  if (workloads.empty()) refuse("{} holds no workload", file_name);
  return workloads;
}

}  // namespace treefold::cli
