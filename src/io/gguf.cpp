#include "io/gguf.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "io/display.h"
#include "support/arithmetic.h"

namespace gradine::internal {
namespace {

constexpr int64_t kMostEntries = 1 << 20;
/// In all lists together. The largest vocabularies come to about two million.
constexpr int64_t kMostItems = 1 << 24;
constexpr int kDeepestList = 8;
constexpr uint32_t kMostAxes = 4;

struct Type {
  uint32_t number;
  std::string_view name;
  std::optional<DType> dtype = {};
  std::optional<Quantization> quantization = {};
  BlockSize undecoded = {};
};

using enum Quantization;
constexpr Type kTypes[] = {
    {0, "F32", DType::kFloat32},
    {1, "F16", DType::kFloat16},
    {30, "BF16", DType::kBFloat16},
    {28, "F64", DType::kFloat64},
    {24, "I8", DType::kInt8},
    {25, "I16", DType::kInt16},
    {26, "I32", DType::kInt32},
    {27, "I64", DType::kInt64},
    {2, "Q4_0", {}, kQ4_0},
    {3, "Q4_1", {}, kQ4_1},
    {6, "Q5_0", {}, kQ5_0},
    {7, "Q5_1", {}, kQ5_1},
    {8, "Q8_0", {}, kQ8_0},
    {12, "Q4_K", {}, kQ4_K},
    {13, "Q5_K", {}, kQ5_K},
    {14, "Q6_K", {}, kQ6_K},
    // These can be listed, but not decoded.
    {9, "Q8_1", {}, {}, {32, 40}},
    {10, "Q2_K", {}, {}, {256, 84}},
    {11, "Q3_K", {}, {}, {256, 110}},
    {15, "Q8_K", {}, {}, {256, 292}},
    {16, "IQ2_XXS", {}, {}, {256, 66}},
    {17, "IQ2_XS", {}, {}, {256, 74}},
    {18, "IQ3_XXS", {}, {}, {256, 98}},
    {19, "IQ1_S", {}, {}, {256, 50}},
    {20, "IQ4_NL", {}, {}, {32, 18}},
    {21, "IQ3_S", {}, {}, {256, 110}},
    {22, "IQ2_S", {}, {}, {256, 82}},
    {23, "IQ4_XS", {}, {}, {256, 136}},
    {29, "IQ1_M", {}, {}, {256, 56}},
    {34, "TQ1_0", {}, {}, {256, 54}},
    {35, "TQ2_0", {}, {}, {256, 66}},
    {39, "MXFP4", {}, {}, {32, 17}},
    {40, "NVFP4", {}, {}, {64, 36}},
    {41, "Q1_0", {}, {}, {128, 18}},
};

class Reader {
 public:
  explicit Reader(const Source& source) : source_(source), cursor_(source, 4) {
    if (!is_gguf(source)) source.refuse_as_not("a GGUF file");
    const auto version = cursor_.next<uint32_t>("the version");
    if (version == 2U << 24U || version == 3U << 24U) source.refuse("big-endian GGUF is not supported");
    if (version != 2 && version != 3) source.refuse("it is GGUF version {}, and only 2 and 3 are supported", version);
    tensor_count_ = count("tensors", kMostEntries);
  }

  Json metadata() {
    Json::Object entries;
    for (int64_t left = count("metadata entries", kMostEntries); left > 0; --left) {
      std::string key = text("a metadata key");
      const std::string what = quoted(key);
      entries.emplace_back(std::move(key), value(cursor_.next<uint32_t>(what), what, 0));
    }
    return entries;
  }

  /// They follow the metadata.
  std::vector<GgufTensor> tensors(const Json& metadata) {
    const Json* given = metadata.find("general.alignment");
    const int64_t alignment = given == nullptr ? 32 : (given->is<int64_t>() ? given->as<int64_t>() : 0);
    if (alignment <= 0 || alignment > (1 << 30) || !std::has_single_bit(static_cast<uint64_t>(alignment)))
      source_.refuse("general.alignment is not a power of two");
    std::vector<Entry> entries;
    std::unordered_set<std::string> names;
    for (int64_t left = tensor_count_; left > 0; --left) {
      if (!names.insert(entries.emplace_back(entry()).name).second)
        source_.refuse("tensor {} comes twice", quoted(entries.back().name));
    }
    std::vector<GgufTensor> found;
    int64_t bytes = 0;
    for (const Entry& each : entries) {
      bytes += found.emplace_back(locate(each, round_up(cursor_.offset(), alignment))).stored.nbytes().value();
      if (bytes > source_.size()) source_.refuse("its tensors overlap");
    }
    return found;
  }

 private:
  struct Entry {
    std::string name;
    std::vector<int64_t> sizes;
    uint32_t type;
    uint64_t offset;
  };

  int64_t count(std::string_view things, int64_t most) {
    const auto number = cursor_.next<uint64_t>(things);
    if (std::cmp_greater(number, cursor_.left())) source_.refuse("it is cut short: it claims {} {}", number, things);
    if (std::cmp_greater(number, most)) source_.refuse("it has {} {}, and the limit is {}", number, things, most);
    return static_cast<int64_t>(number);
  }

  std::string text(std::string_view what) { return std::string(cursor_.take(cursor_.next<int64_t>(what), what)); }

  Json value(uint32_t type, const std::string& what, int depth) {
    const auto integer = [&]<class T>(T) { return Json(static_cast<int64_t>(cursor_.next<T>(what))); };
    switch (type) {
      case 0: return integer(uint8_t());
      case 1: return integer(int8_t());
      case 2: return integer(uint16_t());
      case 3: return integer(int16_t());
      case 4: return integer(uint32_t());
      case 5: return integer(int32_t());
      case 6: return static_cast<double>(cursor_.next<float>(what));
      case 7: return cursor_.next<uint8_t>(what) != 0;
      case 8: return text(what);
      case 9: return list(what, depth + 1);
      case 10: {
        const auto number = cursor_.next<uint64_t>(what);
        return number > INT64_MAX ? Json(static_cast<double>(number)) : Json(static_cast<int64_t>(number));
      }
      case 11: return integer(int64_t());
      case 12: return cursor_.next<double>(what);
      default: source_.refuse("{} has the unknown type {}", what, type);
    }
  }

  Json list(const std::string& what, int depth) {
    if (depth > kDeepestList) source_.refuse("{} has lists nested over {} deep", what, kDeepestList);
    const auto type = cursor_.next<uint32_t>(what);
    const int64_t length = count("items in " + what, items_left_);
    items_left_ -= length;
    Json::Array items;
    while (std::ssize(items) < length) items.push_back(value(type, what, depth));
    return items;
  }

  Entry entry() {
    Entry entry{text("a tensor's name"), {}, 0, 0};
    const std::string what = "tensor " + quoted(entry.name);
    const auto rank = cursor_.next<uint32_t>(what);
    if (rank > kMostAxes) source_.refuse("{} has {} axes, and GGUF allows {}", what, rank, kMostAxes);
    while (entry.sizes.size() < rank) entry.sizes.insert(entry.sizes.begin(), cursor_.next<int64_t>(what));
    entry.type = cursor_.next<uint32_t>(what);
    entry.offset = cursor_.next<uint64_t>(what);
    return entry;
  }

  GgufTensor locate(const Entry& entry, int64_t data) const {
    const std::string what = "tensor " + quoted(entry.name);
    const Type* type = std::ranges::find(kTypes, entry.type, &Type::number);
    if (type == std::end(kTypes)) source_.refuse("{} has the unknown type {}", what, entry.type);
    if (std::cmp_greater(entry.offset, source_.size())) source_.refuse("it is cut short: {} begins past its end", what);
    source_.count_elements(entry.sizes, what);
    std::vector<int64_t> stored = entry.sizes;
    if (!type->dtype) {
      const BlockSize block = type->quantization ? block_size(*type->quantization) : type->undecoded;
      if (stored.empty() || stored.back() % block.elements != 0)
        source_.refuse("the rows of {} are not whole blocks of {} elements", what, block.elements);
      stored.back() /= block.elements;
      stored.push_back(block.bytes);
    }
    return {
        entry.name, entry.sizes, type->name,
        source_.tensor(data + static_cast<int64_t>(entry.offset), stored, type->dtype.value_or(DType::kUInt8), what),
        type->quantization};
  }

  const Source& source_;
  Cursor cursor_;
  int64_t tensor_count_ = 0;
  int64_t items_left_ = kMostItems;
};

}  // namespace

void GgufTensor::check_supported() const {
  if (!quantization && stored.ndim() > std::ssize(sizes))
    fail<ValueError>("tensor {} has the type {}, which is not supported", quoted(name), type);
}

Tensor GgufTensor::values() const {
  check_supported();
  return quantization ? dequantize(stored, *quantization) : stored;
}

Gguf read_gguf(const Source& source) {
  Reader reader(source);
  Gguf file{reader.metadata(), {}};
  file.tensors = reader.tensors(file.metadata);
  return file;
}

Json read_gguf_metadata(const Source& source) { return Reader(source).metadata(); }

}  // namespace gradine::internal
