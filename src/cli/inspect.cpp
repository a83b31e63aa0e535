// `gradine inspect`: what a file holds, without reading its tensors' elements.
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>

#include "cli/command.h"
#include "io/image.h"
#include "io/inflate.h"
#include "io/npy.h"
#include "io/safetensors.h"
#include "io/torch.h"

namespace gradine::internal {
namespace {

using Row = std::vector<std::string>;

/// Such as "512 B" or "1.5 MB".
std::string size_text(int64_t bytes) {
  constexpr const char* kUnits[] = {"kB", "MB", "GB", "TB"};
  if (bytes < 1000) return fmt::format("{} B", bytes);
  double size = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; size >= 999.95 && unit + 1 < std::size(kUnits); ++unit) size /= 1000;
  return fmt::format("{:.1f} {}", size, kUnits[unit]);
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// One short line, even for a vocabulary.
std::string summary(const Json& value) {
  constexpr size_t kShownItems = 5;
  if (value.is<std::string>()) return internal::quoted(value.as<std::string>());
  if (value.is<int64_t>()) return value.dump();
  if (value.is<double>()) return fmt::format("{:.7g}", value.as<double>());
  if (value.is<Json::Object>()) return fmt::format("{{{}}}", counted(value.as<Json::Object>().size(), "key"));
  if (!value.is<Json::Array>()) return value.dump();
  const Json::Array& items = value.as<Json::Array>();
  Row shown;
  for (size_t i = 0; i < std::min(items.size(), kShownItems); ++i)
    shown.push_back(items[i].is<Json::Array>() ? "[...]" : summary(items[i]));
  if (items.size() > kShownItems) shown.push_back(fmt::format("... {} in all", items.size()));
  return fmt::format("[{}]", fmt::join(shown, ", "));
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

std::string describe_tensors(const Contents& contents) {
  std::vector<Row> metadata;
  for (const auto& [key, value] : contents.metadata) metadata.push_back({key, summary(value)});
  std::vector<Row> tensors;
  int64_t bytes = 0;
  for (const StoredTensor& tensor : contents.tensors) {
    tensors.push_back({tensor.name, tensor.type, to_string(Shape(tensor.sizes.begin(), tensor.sizes.end())),
                       size_text(tensor.bytes)});
    bytes += tensor.bytes;
  }
  return fmt::format("{}, {}, {}\n{}{}", contents.format, counted(tensors.size(), "tensor"), size_text(bytes),
                     table("metadata", metadata), table("tensors", tensors));
}

std::string describe_archive(std::string_view format, const Archive& archive) {
  std::vector<Row> members;
  int64_t bytes = 0;
  for (const ArchiveMember& member : archive) {
    members.push_back({member.name, member.open_start ? size_text(member.bytes) : "-"});
    bytes += member.original ? 0 : member.bytes;
  }
  return fmt::format("{}, {}, {}\n{}", format, counted(members.size(), "member"), size_text(bytes),
                     table("members", members));
}

std::string describe_image(const ImageHeader& image) {
  return fmt::format("{} image, {} wide and {} high, {} of {} bits\n", image.format, image.width, image.height,
                     counted(image.channels, "channel"), image.bits);
}

std::string describe(const Source& file) {
  // The size of its header can look like any magic number.
  if (is_safetensors(file)) return describe_tensors(read_contents(file));
  if (is_image(file)) return describe_image(read_image_header(file));
  if (is_gzip(file)) return describe_archive("gzipped tar archive", list_tar(file));
  if (is_tar(file)) return describe_archive("tar archive", list_tar(file));
  if (is_zip(file)) {
    const Archive zip = list_zip(file);
    if (!is_torch(zip) && (zip.empty() || !is_npz(zip))) return describe_archive("zip archive", zip);
  }
  return describe_tensors(read_contents(file));
}

}  // namespace

void add_inspect(Command root) {
  const auto path = std::make_shared<std::string>();
  root.add("inspect", "List what a file of tensors, an archive or an image holds", "gradine inspect model.safetensors",
           {{"FILE", path.get(), "", "safetensors or its index, GGUF, PyTorch, .npy, .npz, zip, tar, PNG or JPEG"}},
           [path] { print_now(printable(*path) + ": " + describe(Source::open(*path))); });
}

}  // namespace gradine::internal
