#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace treefold::cli {

enum class Align : std::uint8_t { Left, Right };

struct Column {
  std::string title;
  Align align = Align::Left;
};

/// Rows of text in aligned columns. It escapes control characters itself, and leaves out the
/// heading if no column has a title.
class Table {
 public:
  explicit Table(const std::vector<Column>& columns);

  /// Missing cells at the end are blank.
  void add_row(const std::vector<std::string>& cells);

  void print() const;

 private:
  std::vector<Align> aligns_;
  std::vector<std::size_t> widths_;
  std::vector<std::string> rows_;  ///< Each cell ends in a tab, which no escaped cell contains.
};

}  // namespace treefold::cli
