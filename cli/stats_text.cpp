#include "stats_text.hpp"

#include <fmt/core.h>

#include <cmath>

#include "support/text.hpp"

namespace treefold::cli {
namespace {

std::array<Scalar, figure_names.size()> figures_of(const Statistics::Finite& finite) {
  return {finite.min, finite.max, finite.absmax, finite.mean, finite.std, finite.norm};
}

std::string figure_json(const Scalar& value) {
  const auto* real = std::get_if<double>(&value);
  if (real == nullptr) return scalar_text(value);
  return std::isfinite(*real) ? float_text(*real) : fmt::format("\"{}\"", non_finite_name(*real));
}

}  // namespace

std::vector<std::string> with_figure_cells(std::vector<std::string> cells,
                                           const Statistics& figures) {
  for (const std::int64_t count : {figures.nans, figures.infinities, figures.zeros}) {
    cells.push_back(std::to_string(count));
  }
  for (std::size_t i = 0; i < figure_names.size(); ++i) {
    cells.push_back(figures.finite ? scalar_text(figures_of(*figures.finite)[i]) : "-");
  }
  cells.push_back(figures.first_bad ? to_string(*figures.first_bad) : "");
  return cells;
}

std::string figure_members(const Statistics& figures) {
  std::string text = fmt::format(R"("elements": {}, "nan": {}, "inf": {}, "zeros": {})",
                                 figures.elements, figures.nans, figures.infinities, figures.zeros);
  for (std::size_t i = 0; i < figure_names.size(); ++i) {
    text.append(", \"").append(figure_names[i]).append("\": ");
    text += figures.finite ? figure_json(figures_of(*figures.finite)[i]) : "null";
  }
  return text;
}

}  // namespace treefold::cli
