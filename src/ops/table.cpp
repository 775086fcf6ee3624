#include "ops/table.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/names.hpp"

namespace treefold {
namespace {

struct Table {
  // These are indexed by `Reduction`.
  std::vector<ops::OpRow> rows;
  std::vector<Reduction> ids;
  std::vector<std::string_view> names;

  std::vector<Reduction> along_axes;
};

bool works_along_axes(const OpInfo& op) { return std::ranges::count(op.parameters, "axis") > 0; }

Table make_table() {
  using namespace ops;  // NOLINT(google-build-using-namespace)
  Table table;
  for (const auto family : {sum_ops, statistics_ops, extremum_ops, softmax_ops, norm_layer_ops,
                            scan_ops, selection_ops, product_ops, attention_ops}) {
    std::ranges::move(family(), std::back_inserter(table.rows));
  }
  std::ranges::sort(table.rows, {}, [](const OpRow& row) { return row.info.id; });
  for (const OpRow& row : table.rows) {
    ensure(static_cast<std::size_t>(row.info.id) == table.ids.size(), "every op has one row");
    table.ids.push_back(row.info.id);
    table.names.push_back(row.info.name);
    if (works_along_axes(row.info)) table.along_axes.push_back(row.info.id);
  }
  return table;
}

const Table& table() {
  static const auto* const table = new Table(make_table());  // Calls may still run at exit.
  return *table;
}

}  // namespace

const ops::OpRow& ops::row_of(Reduction op) { return table().rows.at(static_cast<int>(op)); }

const OpInfo& op_info(Reduction op) { return ops::row_of(op).info; }

bool OpInfo::takes(const OptionInfo& option) const {
  if (option.name == "axis" || option.name == "keepdims") return works_along_axes(*this);
  const auto& listed = option.use == OptionUse::Keyword ? keywords : parameters;
  return option.use == OptionUse::Always || std::ranges::count(listed, option.name) > 0;
}

std::span<const Reduction> all_ops() { return table().ids; }
std::span<const Reduction> all_reductions() { return table().along_axes; }

std::string_view to_string(Reduction op) { return op_info(op).name; }

Reduction parse_reduction(std::string_view name) {
  return table().ids[find_name("reduction", name, table().names)];
}

}  // namespace treefold
