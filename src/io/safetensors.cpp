#include "io/safetensors.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "io/display.h"

namespace gradine::internal {
namespace {

constexpr int64_t kSizeBytes = sizeof(int64_t);
constexpr int64_t kDataAlignment = 64;
constexpr char kMetadataKey[] = "__metadata__";

struct Type {
  std::string_view word;
  DType dtype;
};

constexpr Type kTypes[] = {
    {"BOOL", DType::kBool},     {"I8", DType::kInt8},         {"U8", DType::kUInt8},        {"I16", DType::kInt16},
    {"U16", DType::kUInt16},    {"I32", DType::kInt32},       {"U32", DType::kUInt32},      {"I64", DType::kInt64},
    {"U64", DType::kUInt64},    {"F8_E4M3", DType::kFp8E4M3}, {"F8_E5M2", DType::kFp8E5M2}, {"F16", DType::kFloat16},
    {"BF16", DType::kBFloat16}, {"F32", DType::kFloat32},     {"F64", DType::kFloat64},
};

/// A tensor as the header describes it. The places count from the header's end.
struct Entry {
  std::string name;
  std::string type;
  std::vector<int64_t> sizes;
  int64_t begin;
  int64_t end;
};

std::vector<int64_t> integers(const Json& object, std::string_view key) {
  std::vector<int64_t> numbers;
  for (const Json& item : object.get<Json::Array>(key)) numbers.push_back(item.as<int64_t>(key));
  return numbers;
}

Entry read_entry(const Source& source, const std::string& name, const Json& fields) {
  try {
    const std::vector<int64_t> places = integers(fields, "data_offsets");
    if (places.size() != 2 || places[0] < 0 || places[0] > places[1])
      fail<ValueError>("data_offsets must be a beginning and an end");
    return {name, fields.get<std::string>("dtype"), integers(fields, "shape"), places[0], places[1]};
  } catch (const ValueError& error) {
    source.refuse("tensor {}: {}", internal::quoted(name), error.what());
  }
}

/// The format allows no byte to belong to two tensors or to none.
void check_coverage(const Source& source, int64_t start, std::vector<Entry> entries) {
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    const std::string what = "tensor " + internal::quoted(entry.name);
    if (entry.begin < covered) source.refuse("{} overlaps another", what);
    if (entry.begin > covered) source.refuse("the {} bytes before {} belong to no tensor", entry.begin - covered, what);
    source.view(start + covered, entry.end - entry.begin, what);
    covered = entry.end;
  }
  if (const int64_t rest = source.size() - start - covered; rest != 0)
    source.refuse("its last {} bytes belong to no tensor", rest);
}

StoredTensor describe(const Source& source, int64_t start, const Entry& entry) {
  const std::string what = "tensor " + internal::quoted(entry.name);
  const int64_t count = source.count_elements(entry.sizes, what);
  const int64_t bytes = entry.end - entry.begin;
  const Type* type = std::ranges::find(kTypes, entry.type, &Type::word);
  if (type == std::end(kTypes)) {
    return {entry.name, entry.type, entry.sizes, bytes, [=]() -> Tensor {
              source.refuse("{} has the dtype {}, which is not supported", what, internal::quoted(entry.type));
            }};
  }
  if (const int64_t needed = count * itemsize(type->dtype); needed != bytes)
    source.refuse("{} has {} bytes, and its shape and dtype need {}", what, bytes, needed);
  return {entry.name, std::string(name(type->dtype)), entry.sizes, bytes,
          [=] { return source.tensor(start + entry.begin, entry.sizes, type->dtype, what); }};
}

Json header_entry(const Tensor& tensor, int64_t begin) {
  Json::Array shape;
  for (const Dim& size : tensor.shape()) shape.emplace_back(size.current());
  return Json::Object{{"dtype", std::string(std::ranges::find(kTypes, tensor.dtype(), &Type::dtype)->word)},
                      {"shape", shape},
                      {"data_offsets", Json::Array{begin, begin + tensor.nbytes().current()}}};
}

}  // namespace

bool is_safetensors(const Source& source) {
  // The top of the header's size, and the header's first letter.
  return source.size() > kSizeBytes && source.view().substr(kSizeBytes - 3, 4) == std::string_view("\0\0\0{", 4);
}

std::string_view safetensors_header(const Source& source) {
  if (!is_safetensors(source)) source.refuse_as_not("a safetensors file");
  Cursor cursor(source);
  const auto size = cursor.next<int64_t>("the header's size");
  if (size > kMostHeaderBytes) source.refuse("its header has {} bytes, and the limit is {}", size, kMostHeaderBytes);
  return cursor.take(size, "the header");
}

Contents read_safetensors(const Source& source) {
  const std::string_view text = safetensors_header(source);
  const int64_t start = kSizeBytes + std::ssize(text);
  const Json header = Json::parse(text, source.name() + ": the header");
  Contents contents{.format = "safetensors"};
  std::vector<Entry> entries;
  std::unordered_set<std::string_view> names;
  for (const auto& [name, value] : header.as<Json::Object>()) {
    if (!names.insert(name).second) source.refuse("it has {} twice", internal::quoted(name));
    if (name != kMetadataKey) {
      entries.push_back(read_entry(source, name, value));
    } else if (!value.is<std::nullptr_t>()) {
      contents.metadata = value.as<Json::Object>(source.name() + ": its metadata");
    }
  }
  check_coverage(source, start, entries);
  for (const Entry& entry : entries) contents.tensors.push_back(describe(source, start, entry));
  return contents;
}

void check_names_to_save(const nn::State& tensors) {
  std::unordered_set<std::string_view> names;
  for (const auto& [name, tensor] : tensors) {
    if (name == kMetadataKey) fail<ValueError>("safe_save: the format keeps the name '{}' for itself", name);
    if (!names.insert(name).second) fail<ValueError>("safe_save: two tensors are named {}", internal::quoted(name));
  }
}

void write_safetensors(const nn::State& tensors, const Metadata& metadata, AtomicFile& file) {
  // With no gaps allowed, putting the widest elements first is what aligns them all.
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-tensors[i].second.element_size(), i); });

  Json::Object header(tensors.size());
  int64_t place = 0;
  for (const size_t i : order) {
    header[i] = {tensors[i].first, header_entry(tensors[i].second, place)};
    place += tensors[i].second.nbytes().current();
  }
  if (!metadata.empty()) header.emplace(header.begin(), kMetadataKey, Json::Object(metadata.begin(), metadata.end()));
  std::string text = Json(std::move(header)).dump();
  while ((kSizeBytes + std::ssize(text)) % kDataAlignment != 0) text += ' ';
  const int64_t size = std::ssize(text);
  if (size > kMostHeaderBytes)
    fail<ValueError>("safe_save: the header would have {} bytes, and the limit is {}", size, kMostHeaderBytes);

  file.write({reinterpret_cast<const char*>(&size), sizeof size});
  file.write(text);
  for (const size_t i : order) {
    // Through an alias, so that a lazy tensor does not keep its value and all of them are never in memory together.
    const Bytes bytes = bytes_of(tensors[i].second.detach());
    file.write({reinterpret_cast<const char*>(bytes.data.data()), bytes.data.size()});
  }
}

}  // namespace gradine::internal
