#include "support/table.hpp"

#include <algorithm>

#include "support/console.hpp"
#include "support/text.hpp"

namespace treefold::cli {
namespace {

/// A longer cell pushes only its own row to the right.
constexpr std::size_t max_width = 120;

}  // namespace

Table::Table(const std::vector<Column>& columns) : widths_(columns.size()) {
  std::vector<std::string> titles;
  for (const Column& column : columns) {
    aligns_.push_back(column.align);
    titles.push_back(column.title);
  }
  if (!std::ranges::all_of(titles, &std::string::empty)) add_row(titles);
}

void Table::add_row(const std::vector<std::string>& cells) {
  std::string& row = rows_.emplace_back();
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const std::string cell = printable(cells[i]);
    widths_.at(i) = std::clamp(display_width(cell), widths_.at(i), max_width);
    row += cell + '\t';
  }
}

void Table::print() const {
  for (std::string_view row : rows_) {
    std::string line;
    for (std::size_t i = 0; !row.empty(); ++i) {
      const std::string cell(row.substr(0, row.find('\t')));
      const std::string padding(widths_[i] - std::min(widths_[i], display_width(cell)), ' ');
      line += (aligns_[i] == Align::Left ? cell + padding : padding + cell) + "  ";
      row.remove_prefix(cell.size() + 1);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    print_line(line);
  }
}

}  // namespace treefold::cli
