#include "onnx/external_data.h"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "io/display.h"
#include "support/words.h"

namespace gradine::internal::onnx {
namespace {

namespace fs = std::filesystem;

/// Tied weights share their bytes, but a small file must not stand for any amount of them.
constexpr int64_t kMostSharing = 16;
constexpr int64_t kFreeBytes = int64_t{64} << 20;

bool is_inside(const fs::path& real_path, const std::string& folder) {
  std::error_code error;
  const fs::path real_folder = fs::canonical(folder, error);
  return !error && std::ranges::mismatch(real_folder, real_path).in1 == real_folder.end();
}

}  // namespace

ExternalData::Found ExternalData::find(const Place& place, int64_t count, std::string_view what) {
  const int64_t offset = place.offset ? number_in(*place.offset, "offset", what) : 0;
  const int64_t length = place.length ? number_in(*place.length, "length", what) : count;
  if (length != count) model_.refuse("{} has {} bytes, and its shape needs {}", what, length, count);
  File& file = open(place.location, what);
  const std::string_view bytes = file.source.view(offset, count, what);
  file.bytes_taken += count;
  if (file.bytes_taken > kFreeBytes + kMostSharing * file.source.size())
    file.source.refuse("its tensors overlap, to over {} times its size", kMostSharing);
  return {file.source, bytes};
}

std::string ExternalData::resolve(const std::string& location, std::string_view what) const {
  const auto refuse = [&](std::string_view fault) {
    model_.refuse("{} is in the file {}, which {}", what, internal::quoted(location), fault);
  };
  if (location.empty()) model_.refuse("{} is in another file, and does not say which", what);
  if (folders_.empty()) refuse("cannot be found from the model's bytes alone; give the model's path");
  if (location.find('\0') != std::string::npos) refuse("is not a possible name");
  const fs::path relative = location;
  if (relative.is_absolute() || std::ranges::count(relative, fs::path("..")) > 0)
    refuse("is not a path inside the model's folder");
  std::error_code error;
  const fs::path real = fs::canonical(folders_.front() / relative, error);
  if (error) refuse("cannot be opened: " + error.message());
  if (std::ranges::none_of(folders_, [&](const std::string& folder) { return is_inside(real, folder); }))
    refuse("is a link that leads out of the model's folder");
  if (!fs::is_regular_file(real, error)) refuse("is not a regular file");
  return real;
}

ExternalData::File& ExternalData::open(const std::string& location, std::string_view what) {
  std::string& path = real_paths_[location];
  if (path.empty()) path = resolve(location, what);
  if (const auto known = files_.find(path); known != files_.end()) return known->second;
  const Source source(map_file(path), fmt::format("{}: its data file {}", model_.name(), internal::quoted(location)));
  // Such a pointer is long enough to pass for a few small tensors.
  if (source.view().starts_with("version https://git-lfs")) source.refuse_as_not("the data of tensors");
  return files_.emplace(path, File{source}).first->second;
}

int64_t ExternalData::number_in(const std::string& text, std::string_view key, std::string_view what) const {
  const std::optional<int64_t> number = whole_number(text);
  if (!number) model_.refuse("{} has the impossible {} {}", what, key, internal::quoted(text));
  return *number;
}

std::vector<std::string> folders_of_model(const std::string& path) {
  const fs::path given = fs::path(path).parent_path();
  std::vector<std::string> folders = {given.empty() ? "." : given.string()};
  std::error_code error;
  if (const fs::path real = fs::canonical(path, error); !error) folders.push_back(real.parent_path());
  return folders;
}

}  // namespace gradine::internal::onnx
