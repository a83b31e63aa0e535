#include "cli/listing.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "io/display.h"

namespace gradine::internal::listing {

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string table(std::string_view title, std::vector<Row> rows) {
  constexpr size_t kWidest = 80;  // so that one long name does not stretch every line
  if (rows.empty()) return "";
  std::vector<size_t> widths(rows[0].size());
  for (Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(row[column]);
      if (column + 1 < row.size()) widths[column] = std::max(widths[column], std::min(row[column].size(), kWidest));
    }
  }
  std::string text = fmt::format("{}:\n", title);
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) text += fmt::format("  {:{}}", row[column], widths[column]);
    text += '\n';
  }
  return text;
}

}  // namespace gradine::internal::listing
