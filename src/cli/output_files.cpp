#include "cli/output_files.h"

#include <algorithm>
#include <map>

#include "gradine/disk.h"
#include "io/atomic_file.h"
#include "io/npy.h"
#include "support/words.h"

namespace gradine::internal {
namespace {

constexpr size_t kLongestStem = 200;

std::string safe_stem(const std::string& label) {
  std::string stem = label.substr(0, kLongestStem);
  const auto is_unsafe = [](char letter) {
    return !is_ascii_letter(letter) && !is_ascii_digit(letter) && letter != '.' && letter != '-';
  };
  std::ranges::replace_if(stem, is_unsafe, '_');
  if (stem.starts_with('.') || stem.starts_with('-')) stem[0] = '_';
  return stem;
}

}  // namespace

std::vector<std::string> npy_names(const std::vector<std::string>& labels) {
  std::vector<std::string> names(labels.size());
  std::map<std::string, int> taken;  // and the last number that was tried after each
  for (size_t i = 0; i < labels.size(); ++i) {
    if (safe_stem(labels[i]) == labels[i] && taken.emplace(lower_case(labels[i]), 1).second)
      names[i] = labels[i] + ".npy";
  }
  for (size_t i = 0; i < labels.size(); ++i) {
    if (!names[i].empty()) continue;
    const std::string stem = safe_stem(labels[i]);
    std::string name = stem;
    while (!taken.emplace(lower_case(name), 1).second) name = fmt::format("{}-{}", stem, ++taken.at(lower_case(stem)));
    names[i] = name + ".npy";
  }
  return names;
}

void save_npy(const Tensor& tensor, const std::string& path) {
  const Tensor saved = numpy_has(tensor.dtype()) ? tensor : tensor.cast(DType::kFloat32);
  const Bytes bytes = bytes_of(saved);
  AtomicFile file(path);
  file.write(npy_header(saved.dtype(), saved.shape()));
  file.write({reinterpret_cast<const char*>(bytes.data.data()), bytes.data.size()});
  file.commit();
}

}  // namespace gradine::internal
