#include "io/mnist.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <utility>

#include "io/idx.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

namespace fs = std::filesystem;

struct File {
  std::string path;
  IdxArray array;
};

std::string find_file(const fs::path& directory, const std::string& stem, size_t rank) {
  const std::string dashed = fmt::format("{}-idx{}-ubyte", stem, rank);
  const std::string dotted = fmt::format("{}.idx{}-ubyte", stem, rank);
  for (const std::string& name : {dashed, dashed + ".gz", dotted, dotted + ".gz"}) {
    // Some archives unpack to a folder of the same name beside the file. A file that cannot be examined is chosen, so
    // that opening it tells why.
    std::error_code error;
    const fs::file_type type = fs::status(directory / name, error).type();
    if (type != fs::file_type::not_found && type != fs::file_type::directory) return directory / name;
  }
  fail("{}: no such file, nor {}, with or without .gz", (directory / dashed).string(), dotted);
}

File read_file(const fs::path& directory, std::string_view set, std::string_view content, size_t rank) {
  File file{find_file(directory, fmt::format("{}-{}", set, content), rank), {}};
  file.array = read_idx(file.path);
  const std::vector<int64_t>& shape = file.array.shape;
  if (shape.size() != rank) {
    const char* found = shape.size() == 1 ? "labels" : shape.size() == 3 ? "images" : "an array";
    fail<ValueError>("{}: should hold {}, but holds {} of shape ({})", file.path, content, found,
                     fmt::join(shape, ", "));
  }
  if (shape[0] == 0) fail<ValueError>("{}: holds no {}", file.path, content);
  return file;
}

LabeledImages read_set(const fs::path& directory, std::string_view set, const LabeledImages* like) {
  File images = read_file(directory, set, "images", 3);
  const int64_t count = images.array.shape[0], height = images.array.shape[1], width = images.array.shape[2];
  if (std::min(height, width) < kMinImageSide || std::max(height, width) > kMaxImageSide) {
    fail<ValueError>("{}: its images are {} x {}, and each side must be from {} to {}", images.path, height, width,
                     kMinImageSide, kMaxImageSide);
  }
  if (like != nullptr && (height != like->height || width != like->width)) {
    fail<ValueError>("{}: its images are {} x {}, but the training images are {} x {}", images.path, height, width,
                     like->height, like->width);
  }

  File labels = read_file(directory, set, "labels", 1);
  std::vector<uint8_t>& values = labels.array.elements;
  if (labels.array.shape[0] != count) {
    fail<ValueError>("{}: holds {} labels, but {} holds {} images", labels.path, values.size(), images.path, count);
  }
  const auto wrong = std::ranges::find_if(values, [](uint8_t label) { return label >= kMnistClasses; });
  if (wrong != values.end()) {
    fail<ValueError>("{}: the label at position {} is {}, and the classes are 0 to {}", labels.path,
                     wrong - values.begin(), *wrong, kMnistClasses - 1);
  }
  return {height, width, std::move(images.array.elements), std::move(values)};
}

}  // namespace

Mnist read_mnist(const std::string& directory) {
  if (std::error_code error; !fs::is_directory(directory, error)) {
    fail("{}: {}", directory, error ? error.message() : "Not a directory");
  }
  Mnist data;
  data.train = read_set(directory, "train", nullptr);
  data.test = read_set(directory, "t10k", &data.train);
  return data;
}

}  // namespace gradine::internal
