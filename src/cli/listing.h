// The wording and the columns of what subcommands list.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gradine::internal::listing {

using Row = std::vector<std::string>;

/// Such as "1 tensor" or "2 tensors".
std::string counted(size_t count, std::string_view noun);
/// Rows of equal length under a title, made printable. With no rows it is nothing.
std::string table(std::string_view title, std::vector<Row> rows);

}  // namespace gradine::internal::listing
