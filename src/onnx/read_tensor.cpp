#include "onnx/read_tensor.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>

#include "io/display.h"
#include "onnx/fields.h"

namespace gradine::internal::onnx {
namespace {

/// What sparse tensors may grow to together: a little in any file, and more in a larger one.
constexpr int64_t kFreeDenseBytes = int64_t{64} << 20;
constexpr int64_t kMostGrowth = 1000;
constexpr int64_t kMostDenseBytes = int64_t{2} << 30;

constexpr size_t kMostAxes = 64;

enum TensorTag : uint8_t {
  kDims = 1,
  kDataType = 2,
  kSegment = 3,
  kFloatData = 4,
  kInt32Data = 5,
  kStringData = 6,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUInt64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
};

/// The repeated field that has a type's elements when raw_data does not. The low `width` bytes of its numbers are what
/// raw_data would hold.
struct Listing {
  TensorTag tag;
  Field::Encoding encoding;
  size_t width;
};

Listing listing_of(Element element) {
  using enum Field::Encoding;
  switch (element) {
    case Element::kFloat32:
    case Element::kComplex64: return {kFloatData, kFixed32, 4};
    case Element::kFloat64:
    case Element::kComplex128: return {kDoubleData, kFixed64, 8};
    case Element::kInt64: return {kInt64Data, kVarint, 8};
    case Element::kUInt32: return {kUInt64Data, kVarint, 4};
    case Element::kUInt64: return {kUInt64Data, kVarint, 8};
    default: return {kInt32Data, kVarint, static_cast<size_t>(std::max(bits(element) / 8, 1))};
  }
}

int64_t bytes_for(int64_t count, Element element) {
  return bits(element) < 8 ? (count * bits(element) + 7) / 8 : count * (bits(element) / 8);
}

void read_sizes(const Source& source, const Field& field, std::vector<int64_t>& sizes) {
  field.each_number(Field::Encoding::kVarint, [&](uint64_t size) {
    if (sizes.size() == kMostAxes) source.refuse("a tensor has over {} axes", kMostAxes);
    sizes.push_back(static_cast<int64_t>(size));
  });
}

Tensor tensor_from(std::string_view bytes, const std::vector<int64_t>& sizes, DType dtype) {
  return Tensor::from_bytes(std::as_bytes(std::span(bytes)), Shape(sizes.begin(), sizes.end()), dtype);
}

/// The integers of `width` bits in `bytes`, lowest first. It is lazy, so that a file's are not read until they are
/// used.
Tensor unpack(const Tensor& bytes, int width) {
  std::vector<Tensor> parts;
  for (int above = 8 - width; above >= 0; above -= width) parts.push_back((bytes << above) >> (8 - width));
  return Tensor::stack(parts, 1).flatten();
}

}  // namespace

struct TensorReader::Header {
  std::string_view message;
  std::string name;
  std::string what;
  Element element = Element::kUndefined;
  std::vector<int64_t> sizes;
  int64_t count = 0;
  int64_t strings = 0;
  std::string_view raw;
  bool is_external = false;
  ExternalData::Place place;
};

/// Little-endian elements: a part of a file, or else decoded from it.
struct TensorReader::Data {
  const Source* file = nullptr;
  std::string_view in_file = {};
  std::string decoded = {};

  std::string_view bytes() const { return file != nullptr ? in_file : decoded; }
  Tensor tensor(const std::vector<int64_t>& sizes, DType dtype, std::string_view what) const {
    if (file == nullptr) return tensor_from(decoded, sizes, dtype);
    return file->tensor(in_file.data() - file->view().data(), sizes, dtype, what);
  }
};

TensorReader::TensorReader(const Source& source, std::vector<std::string> folders)
    : source_(source),
      external_(source, std::move(folders)),
      most_dense_bytes_(std::min(kFreeDenseBytes + kMostGrowth * source.size(), kMostDenseBytes)) {}

TensorReader::Named TensorReader::dense(std::string_view message) {
  const Header header = header_of(message);
  Stored stored{header.element, header.sizes};
  if (header.element == Element::kString) {
    if (header.strings != header.count)
      source_.refuse("{} has {} strings, and its shape needs {}", header.what, header.strings, header.count);
    return {header.name, stored};
  }
  const Data data = data_of(header);
  if (const std::optional<DType> dtype = exact_dtype(header.element)) {
    stored.tensor = data.tensor(header.sizes, *dtype, header.what);
  } else if (const std::optional<DType> holder = holding_dtype(header.element)) {
    const Tensor all = unpack(data.tensor({std::ssize(data.bytes())}, *holder, header.what), bits(header.element));
    stored.tensor = all[Slice{0, header.count}].reshape(Shape(header.sizes.begin(), header.sizes.end()));
  }
  return {header.name, stored};
}

TensorReader::Named TensorReader::sparse(std::string_view message) {
  enum : uint8_t { kValues = 1, kIndices = 2, kDenseDims = 3 };
  std::optional<Header> values;
  std::optional<Header> indices;
  std::vector<int64_t> sizes;
  for (Field field(source_, message); field.next();) {
    if (field.tag() == kValues) values = header_of(field.bytes());
    if (field.tag() == kIndices) indices = header_of(field.bytes());
    if (field.tag() == kDenseDims) read_sizes(source_, field, sizes);
  }
  if (!values || (!indices && values->count > 0)) source_.refuse("a sparse tensor lacks its values or its indices");
  const std::string what = "sparse tensor " + quoted(values->name);
  const std::optional<DType> dtype = exact_dtype(values->element);
  if (!dtype) source_.refuse("{} is of {}, which is not supported", what, name(values->element));
  const int64_t width = itemsize(*dtype);
  const int64_t bytes = source_.count_elements(sizes, what) * width;
  dense_bytes_ += bytes;
  if (dense_bytes_ > most_dense_bytes_)
    source_.refuse("with {}, its sparse tensors need over {} bytes when made dense", what, most_dense_bytes_);

  const Data data = data_of(*values);
  std::string elements(bytes, '\0');
  if (values->count > 0) {
    const char* next = data.bytes().data();
    for (const int64_t position : positions(*indices, values->count, sizes, what))
      std::memcpy(&elements[position * width], std::exchange(next, next + width), width);
  }
  return {values->name, {values->element, sizes, tensor_from(elements, sizes, *dtype)}};
}

std::vector<int64_t> TensorReader::positions(const Header& indices, int64_t count, const std::vector<int64_t>& sizes,
                                             std::string_view what) {
  const bool is_flat = indices.sizes == std::vector{count};
  if (indices.element != Element::kInt64 || (!is_flat && indices.sizes != std::vector{count, std::ssize(sizes)}))
    source_.refuse("the indices of {0} are not int64 of the shape ({1},) or ({1}, {2})", what, count, sizes.size());
  const std::vector<int64_t> bounds = is_flat ? std::vector{source_.count_elements(sizes, what)} : sizes;
  const Data data = data_of(indices);
  const char* next = data.bytes().data();
  std::vector<int64_t> found;
  while (std::ssize(found) < count) {
    int64_t position = 0;
    for (const int64_t bound : bounds) {
      int64_t index = 0;
      std::memcpy(&index, std::exchange(next, next + sizeof index), sizeof index);
      if (index < 0 || index >= bound) source_.refuse("{} has the index {}, which is out of range", what, index);
      position = position * bound + index;
    }
    found.push_back(position);
  }
  std::vector<int64_t> sorted = found;
  std::ranges::sort(sorted);
  if (std::ranges::adjacent_find(sorted) != sorted.end()) source_.refuse("{} has an index twice", what);
  return found;
}

TensorReader::Header TensorReader::header_of(std::string_view message) const {
  Header header{.message = message};
  int64_t type = 0;
  for (Field field(source_, message); field.next();) {
    switch (field.tag()) {
      case kDims: read_sizes(source_, field, header.sizes); break;
      case kDataType: type = field.integer(); break;
      case kSegment: source_.refuse("it has a tensor in segments, which is not supported");
      case kStringData: ++header.strings; break;
      case kName: header.name = field.text(); break;
      case kRawData: header.raw = field.bytes(); break;
      case kDataLocation: header.is_external = field.integer() != 0; break;
      case kExternalData: {
        const auto [key, value] = field.entry();
        if (key == "location") header.place.location = value;
        if (key == "offset") header.place.offset = value;
        if (key == "length") header.place.length = value;
        break;
      }
      default: break;
    }
  }
  header.what = header.name.empty() ? "a tensor with no name" : "tensor " + quoted(header.name);
  header.element = naming(source_.name() + ": " + header.what, [&] { return element_numbered(type); });
  if (header.element == Element::kUndefined) source_.refuse("{} has no element type", header.what);
  header.count = source_.count_elements(header.sizes, header.what);
  return header;
}

TensorReader::Data TensorReader::data_of(const Header& header) {
  const int64_t needed = bytes_for(header.count, header.element);
  if (header.is_external) {
    const ExternalData::Found found = external_.find(header.place, needed, header.what);
    return {&found.file, found.bytes};
  }
  Data data = header.raw.empty() ? listed_data(header) : Data{&source_, header.raw};
  if (std::ssize(data.bytes()) != needed)
    source_.refuse("{} has {} bytes, and its shape needs {}", header.what, data.bytes().size(), needed);
  return data;
}

TensorReader::Data TensorReader::listed_data(const Header& header) const {
  const Listing listing = listing_of(header.element);
  const int64_t needed = bytes_for(header.count, header.element);
  Data data;
  for (Field field(source_, header.message); field.next();) {
    if (field.tag() != listing.tag) continue;
    const bool is_as_raw = listing.encoding != Field::Encoding::kVarint && field.has_bytes();
    if (is_as_raw && data.bytes().empty() && std::ssize(field.bytes()) == needed) {
      data = {&source_, field.bytes()};
      continue;
    }
    field.each_number(listing.encoding, [&](uint64_t number) {
      if (std::ssize(data.bytes()) >= needed) source_.refuse("{} has more elements than its shape needs", header.what);
      if (header.element == Element::kBool) number = number != 0 ? 1 : 0;
      data.decoded.append(reinterpret_cast<const char*>(&number), listing.width);
    });
  }
  return data;
}

}  // namespace gradine::internal::onnx
