#include "support/workloads.hpp"

#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "support/call_arguments.hpp"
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

/// Gives the norm layers dense parameters of the usual shape.
void add_parameters(const nlohmann::json& line, Workload& workload) {
  if (workload.op != Reduction::RmsNorm && workload.op != Reduction::LayerNorm) return;
  const TensorView& x = workload.input;
  ReduceOptions& options = workload.options;
  const ReduceOptions keeping{.axes = options.axes.list().value_or(Dims{-1}), .keepdims = true};
  Dims shape = infer_results(Reduction::Sum, x, keeping)[0].shape;
  for (int axis = 0; axis < x.rank(); ++axis) shape[axis] = shape[axis] == 1 ? x.shape[axis] : 1;
  const TensorView along_row = TensorView::contiguous(nullptr, x.dtype, shape);
  if (line.value("weight", true)) options.weight = along_row;
  if (line.value("bias", workload.op == Reduction::LayerNorm)) options.bias = along_row;
}

/// These are part of the key, so a winner that was tuned without them would never be found.
void read_options(const nlohmann::json& line, ReduceOptions& options) {
  for (const char* misnamed : {"axis", "dim"}) {
    if (line.contains(misnamed)) refuse(R"("{}" is no field; write "axes": [...])", misnamed);
  }
  if (line.contains("axes") && !line["axes"].is_null()) options.axes = read_dims(line, "axes");
  if (line.contains("accumulate"))
    options.accumulate = parse_dtype(line["accumulate"].get<std::string>());
  if (line.contains("eps")) options.eps = line["eps"].get<double>();
  options.skip_nan = line.value("skip_nan", options.skip_nan);
  options.correction = line.value("correction", options.correction);
  options.ord =
      line.contains("ord") && line["ord"] == "inf" ? INFINITY : line.value("ord", options.ord);
}

Workload parse_workload(const nlohmann::json& line, const ReduceOptions& options) {
  if (!line.is_object()) refuse("each line must be one JSON object");
  const bool on_cpu = options.device.value_or(Device{}).kind == DeviceKind::Cpu;
  const char* own_shape = on_cpu ? "cpu_shape" : "gpu_shape";
  Workload workload{
      parse_reduction(line.at("op").get<std::string>()),
      TensorView::contiguous(nullptr, parse_dtype(line.value("dtype", "float32")),
                             read_dims(line, line.contains(own_shape) ? own_shape : "shape")),
      options};
  read_options(line, workload.options);
  workload.options = with_stand_ins(workload.op, workload.input, workload.options);
  add_parameters(line, workload);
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
    } catch (const nlohmann::json::parse_error& error) {
      refuse("{}, line {}, column {}: bad JSON; each line must be one object", file_name, number,
             error.byte);
    } catch (const nlohmann::json::exception& error) {
      const std::string_view message = error.what();  // It starts with an id in brackets.
      refuse("{}, line {}: {}", file_name, number, message.substr(message.find(' ') + 1));
    } catch (const Error& error) {
      refuse("{}, line {}: {}", file_name, number, error.what());
    }
  }
  if (workloads.empty()) refuse("{} holds no workload", file_name);
  return workloads;
}

}  // namespace treefold::cli
