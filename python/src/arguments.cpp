#include "arguments.hpp"

#include <algorithm>
#include <numeric>
#include <type_traits>

#include "treefold/program.hpp"
#include "treefold/tables.hpp"

namespace treefold::python {
namespace {

Dims every_axis(int rank) {
  Dims axes = Dims::filled(rank, 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// Arrays, dtypes and devices are `Any`, since they belong to libraries that may not be installed.
template <typename Field>
std::string annotation_of() {
  if (std::is_same_v<Field, bool>) return "bool";
  if (std::is_integral_v<Field>) return "int | None";
  if (std::is_same_v<Field, double> || std::is_same_v<Field, std::optional<double>>)
    return "float | None";
  if (std::is_same_v<Field, std::optional<ReduceStrategy>>) {
    return "treefold._core.devices.ReduceStrategy | str | None";
  }
  return std::is_same_v<Field, std::optional<TuneMode>> ? "str | None" : "typing.Any";
}

template <typename Field>
std::string_view kind_of(const Field& /*field*/) {
  if (std::is_same_v<Field, TensorView>) return "tensor";
  if (std::is_same_v<Field, Axes>) return "axes";
  if (std::is_same_v<Field, DType>) return "dtype";
  if (std::is_same_v<Field, bool>) return "bool";
  if (std::is_integral_v<Field>) return "int";
  return std::is_same_v<Field, double> ? "float" : "text";
}

template <typename Field>
std::string_view kind_of(const std::optional<Field>& /*field*/) {
  return kind_of(Field{});
}

/// A visitor of a table of options that adds each row to `keywords`.
auto add_to(std::vector<Keyword>& keywords) {
  return [&keywords]<typename Field>(const OptionInfo& option, const Field& field) {
    nb::object default_value = nb::none();
    if constexpr (std::is_arithmetic_v<Field>) default_value = nb::cast(field);
    keywords.push_back({option, annotation_of<Field>(), default_value, kind_of(field)});
  };
}

}  // namespace

CallArguments::CallArguments(Reduction op, nb::handle input, Access access, nb::handle name)
    : x(input, access, name), op_(op), access_(access), name_(name), rank_(x.view().rank()) {
  options.stream = x.stream();  // An initialiser list would first clear all 2 KB of the options.
}

CallArguments::CallArguments(Reduction op, nb::handle input, nb::handle axis,
                             const nb::dict& keywords)
    : CallArguments(op, input) {
  if (axis.ptr() != Py_Ellipsis) set("axis", axis);
  for (const auto [key, value] : keywords) set(to_text("a keyword", key), value);
}

void CallArguments::set(std::string_view name, nb::handle value) {
  bool found = false;
  for_each_option(options, [&](const OptionInfo& option, auto& field) {
    if (found || option.name != name) return;
    found = true;
    this->set_field(option, value, field);
  });
  if (lists_every_axis_) options.axes = every_axis(rank_);
  if (found || set_execution_option(options, name, value)) return;
  if (name != "out") refuse_keyword(to_string(op_), name);
  if (nb::isinstance<nb::tuple>(value)) {
    for (const nb::handle array : value) add_output(array);
    if (out.empty()) throw nb::value_error("`out` is empty; give an array for each result");
  } else if (!value.is_none()) {
    add_output(value);
  }
}

std::optional<Segments> CallArguments::set_all_but_segments(const nb::dict& keywords) {
  const nb::object offsets = keywords.get("offsets", nb::none());
  const nb::object count = keywords.get("segments", nb::none());
  const bool by_ids = offsets.is_none() && !count.is_none();
  for (const auto [key, value] : keywords) {
    const std::string_view name = to_text("a keyword", key);
    if (name != "offsets" && name != "segments" && !(by_ids && name == "ids")) set(name, value);
  }
  if (offsets.is_none() && count.is_none()) return std::nullopt;
  const nb::object index = by_ids ? keywords.get("ids", nb::none()) : offsets;
  if (index.is_none()) throw nb::type_error("`segments` needs `offsets` or `ids`");
  Segments segments =
      by_ids ? Segments::from_ids(view_of(index), 0) : Segments::from_offsets(view_of(index));
  if (!count.is_none()) read_field("segments", count, segments.count);
  return segments;
}

TensorView CallArguments::view_of(nb::handle array) {
  return operands.emplace_back(x.operand(array, access_, name_)).view();
}

std::vector<std::optional<TensorView>> CallArguments::views_of(const nb::tuple& arrays_or_nones) {
  std::vector<std::optional<TensorView>> views;
  for (const nb::handle array : arrays_or_nones) {
    views.push_back(array.is_none() ? std::nullopt : std::optional(view_of(array)));
  }
  return views;
}

nb::handle CallArguments::taker() const {
  if (x.taker()) return x.taker();
  for (const Array& operand : operands) {
    if (operand.taker()) return operand.taker();
  }
  return {};
}

bool CallArguments::is_brief() const {
  constexpr std::int64_t most_elements = 1024;
  const auto is_small = [](const Array& array) {
    return array.view().device.kind == DeviceKind::Cpu && array.view().size() <= most_elements;
  };
  return is_small(x) && std::ranges::all_of(operands, is_small) &&
         options.device.value_or(Device{}) == Device{};
}

Any CallArguments::finish(std::span<const Tensor> results) const {
  if (out.empty()) return x.destination().wrap(results);
  return one_or_tuple(out.size(), [&](std::size_t i) { return out[i].finish(); });
}

void CallArguments::set_field(const OptionInfo& /*option*/, nb::handle value, Axes& field) {
  if (value.is_none()) {
    lists_every_axis_ = op_info(op_).default_axes != DefaultAxes::All;
  } else {
    field = to_axes(value);
  }
}

void CallArguments::set_field(const OptionInfo& option, nb::handle value,
                              std::optional<TensorView>& field) {
  if (value.is_none()) return;
  field = view_of(value);
  if (option.elements == OptionElements::AsInput) rank_ = std::max(rank_, field->rank());
}

void CallArguments::add_output(nb::handle array) {
  if (taker()) return;
  options.out.push_back(out.emplace_back(x.operand(array, Access::Write)).view());
}

std::vector<Keyword> execution_keywords() {
  const ProgramOptions defaults;
  std::vector<Keyword> keywords;
  for_each_execution_option(defaults, add_to(keywords));
  return keywords;
}

std::vector<Keyword> reduction_keywords() {
  const ReduceOptions defaults;
  std::vector<Keyword> keywords;
  for_each_option(defaults, add_to(keywords));
  keywords.push_back({{"out", OptionUse::Always, "An array to write each result to"},
                      "typing.Any",
                      nb::none(),
                      "tensor"});
  for_each_execution_option(defaults, add_to(keywords));
  return keywords;
}

std::string signature_of(const std::vector<Keyword>& keywords, std::string_view except) {
  std::string text;
  for (const Keyword& keyword : keywords) {
    const std::string name(keyword.option.name);
    if (name == "axis" || name == except) continue;
    if (!text.empty()) text += ", ";
    text += name + ": " + keyword.annotation + " = " + nb::repr(keyword.default_value).c_str();
  }
  return text;
}

}  // namespace treefold::python
