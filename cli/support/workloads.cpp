#include "support/workloads.hpp"

#include <algorithm>
#include <sstream>

#include "support/call_arguments.hpp"
#include "support/console.hpp"
#include "support/json_output.hpp"
#include "support/tensor_text.hpp"
#include "support/values.hpp"
#include "treefold/plan.hpp"
#include "treefold/tables.hpp"

namespace treefold::cli {
namespace {

Dims read_dims(const Json& line, const char* field) {
  const Json& list = line.at(field);
  const auto is_integer = [](const Json& item) { return item.is_number_integer(); };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_integer)) {
    refuse("\"{}\" must be a list of integers", field);
  }
  return Dims(list.get<std::vector<std::int64_t>>());
}

/// A dense tensor that varies along the reduced axes alone, as the weight of a norm layer does.
TensorView row_parameter(const Workload& workload) {
  const TensorView& x = workload.input;
  ReduceOptions keeping{.axes = workload.options.axes, .keepdims = true};
  if (!keeping.axes.list() && op_info(workload.op).default_axes == DefaultAxes::Last)
    keeping.axes = -1;
  Dims shape = infer_results(Reduction::Sum, x, keeping)[0].shape;
  for (int axis = 0; axis < x.rank(); ++axis) shape[axis] = shape[axis] == 1 ? x.shape[axis] : 1;
  return TensorView::contiguous(nullptr, x.dtype, shape);
}

/// Options are part of a tuning's key, so a winner that was tuned without them is never found.
void read_call_options(const Json& line, Workload& workload) {
  for (const char* misnamed : {"axis", "dim"}) {
    if (line.contains(misnamed)) refuse(R"("{}" is no field; write "axes": [...])", misnamed);
  }
  ReduceOptions& options = workload.options;
  if (line.contains("axes") && !line["axes"].is_null()) options.axes = read_dims(line, "axes");

  for_each_option(options, [&]<typename Field>(const OptionInfo& option, Field& field) {
    const std::string name(option.name);
    // A line's "dtype" is that of the input.
    if (name == "dtype" || !op_info(workload.op).takes(option)) return;
    const Json value = line.value(name, Json());
    if constexpr (std::is_same_v<Field, std::optional<TensorView>>) {
      const bool is_layer_parameter = option.elements == OptionElements::Floats;
      if (is_layer_parameter && (value.is_null() || value.get<bool>()))
        field = row_parameter(workload);
    } else if constexpr (std::is_same_v<Field, bool>) {
      if (!value.is_null()) field = value.get<bool>();
    } else if (!value.is_null()) {
      parse_into(value.is_string() ? value.get<std::string>() : value.dump(), field);
    }
  });
  options = with_stand_ins(workload.op, workload.input, options);
}

Workload parse_workload(const Json& line, const ReduceOptions& options) {
  if (!line.is_object()) refuse("each line must be one JSON object");
  const bool on_cpu = options.device.value_or(Device{}).kind == DeviceKind::Cpu;
  const char* own_shape = on_cpu ? "cpu_shape" : "gpu_shape";
  Workload workload{
      parse_reduction(line.at("op").get<std::string>()),
      TensorView::contiguous(nullptr, parse_dtype(line.value("dtype", "float32")),
                             read_dims(line, line.contains(own_shape) ? own_shape : "shape")),
      options};
  read_call_options(line, workload);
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
      workloads.push_back(parse_workload(Json::parse(line), options));
    } catch (const Json::parse_error& error) {
      const std::string_view message =
          error.what();  // The cause follows the library's own position.
      refuse("{}, line {}, column {}: each line must be one JSON object in UTF-8: {:.200}",
             file_name, number, error.byte, message.substr(message.find(": ") + 2));
    } catch (const Json::exception& error) {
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
