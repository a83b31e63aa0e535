// `gradine inspect`: what a file holds, without reading its tensors' elements.
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>

#include "cli/command.h"
#include "cli/describe_onnx.h"
#include "cli/listing.h"
#include "io/display.h"
#include "io/image.h"
#include "io/inflate.h"
#include "io/npy.h"
#include "io/safetensors.h"
#include "io/torch.h"
#include "onnx/model.h"

namespace gradine::internal {
namespace {

using namespace listing;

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

std::string describe_tensors(const Contents& contents) {
  std::vector<Row> metadata;
  for (const auto& [key, value] : contents.metadata) metadata.push_back({key, summary(value)});
  std::vector<Row> tensors;
  int64_t bytes = 0;
  for (const StoredTensor& tensor : contents.tensors) {
    tensors.push_back({tensor.name, tensor.type, to_string(Shape(tensor.sizes.begin(), tensor.sizes.end())),
                       bytes_text(tensor.bytes)});
    bytes += tensor.bytes;
  }
  return fmt::format("{}, {}, {}\n{}{}", contents.format, counted(tensors.size(), "tensor"), bytes_text(bytes),
                     table("metadata", metadata), table("tensors", tensors));
}

std::string describe_archive(std::string_view format, const Archive& archive) {
  std::vector<Row> members;
  int64_t bytes = 0;
  for (const ArchiveMember& member : archive) {
    members.push_back({member.name, member.open_start ? bytes_text(member.bytes) : "-"});
    bytes += member.original ? 0 : member.bytes;
  }
  return fmt::format("{}, {}, {}\n{}", format, counted(members.size(), "member"), bytes_text(bytes),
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
  if (onnx::is_onnx(file)) return describe_onnx(onnx::read_model(file.name()));
  return describe_tensors(read_contents(file));
}

}  // namespace

void add_inspect(Command root) {
  const auto path = std::make_shared<std::string>();
  root.add(
      "inspect", "List what a file of tensors, an ONNX model, an archive or an image holds",
      "gradine inspect model.safetensors",
      {{"FILE", path.get(), "", "safetensors or its index, GGUF, PyTorch, ONNX, .npy, .npz, zip, tar, PNG or JPEG"}},
      [path] { print_now(printable(*path) + ": " + describe(Source::open(*path))); });
}

}  // namespace gradine::internal
