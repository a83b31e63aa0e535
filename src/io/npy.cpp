#include "io/npy.h"

#include <algorithm>

#include "io/display.h"

namespace gradine::internal {
namespace {

constexpr int64_t kMostHeaderBytes = 1 << 16;
constexpr int64_t kMostPrefaceBytes = 12;
constexpr std::string_view kEnding = ".npy";

struct Type {
  std::string_view code;
  DType dtype;
};

constexpr Type kTypes[] = {
    {"b1", DType::kBool},   {"i1", DType::kInt8},    {"u1", DType::kUInt8},   {"i2", DType::kInt16},
    {"u2", DType::kUInt16}, {"i4", DType::kInt32},   {"u4", DType::kUInt32},  {"i8", DType::kInt64},
    {"u8", DType::kUInt64}, {"f2", DType::kFloat16}, {"f4", DType::kFloat32}, {"f8", DType::kFloat64},
};

/// The header's Python is JSON but for its spelling.
std::string as_json(std::string_view python) {
  constexpr std::string_view kPython = "'()TF";
  constexpr std::string_view kJson = "\"[]tf";
  std::string json;
  bool in_string = false;
  for (const char letter : python) {
    const bool is_quote = letter == '\'' || letter == '"';
    in_string = in_string != is_quote;
    if (in_string && !is_quote) {
      json += letter;
    } else if (letter != ' ' && letter != 'L') {  // Python 2 wrote that after a long integer
      if ((letter == ')' || letter == ']' || letter == '}') && json.ends_with(',')) json.pop_back();
      json += kPython.find(letter) == std::string::npos ? letter : kJson[kPython.find(letter)];
    }
  }
  return json;
}

struct Header {
  std::string type;
  std::vector<int64_t> sizes;
  bool is_fortran = false;
  int64_t end = 0;
};

Header read_header(const Source& source) {
  if (!is_npy(source)) source.refuse_as_not("a .npy file");
  Cursor cursor(source, 6);
  const int version = cursor.next<uint16_t>("the version") & 0xFF;
  if (version < 1 || version > 3) source.refuse("it is of version {} of .npy, and 1 to 3 are supported", version);
  const int64_t bytes = version == 1 ? cursor.next<uint16_t>("the header") : cursor.next<uint32_t>("the header");
  if (bytes > kMostHeaderBytes) source.refuse("its header has {} bytes, and the limit is {}", bytes, kMostHeaderBytes);
  const std::string_view text = cursor.take(bytes, "the header");
  try {
    const Json fields = Json::parse(as_json(text), "");
    Header header{.type = fields.at("descr").is<Json::Array>() ? "structured" : fields.get<std::string>("descr"),
                  .is_fortran = fields.get<bool>("fortran_order"),
                  .end = cursor.offset()};
    for (const Json& size : fields.get<Json::Array>("shape")) header.sizes.push_back(size.as<int64_t>());
    return header;
  } catch (const ValueError&) {
    source.refuse("its header is not a dict of descr, fortran_order and shape: {}", quoted(text));
  }
}

StoredTensor describe(const std::string& name, const ArchiveMember& file) {
  constexpr std::string_view kWhat = "the array";
  const Source source = file.open_start(kMostPrefaceBytes + kMostHeaderBytes);
  const Header header = read_header(source);
  source.count_elements(header.sizes, kWhat);
  const int64_t stored = file.bytes - header.end;
  const std::optional<Strided> layout = numpy_layout(header.type, header.sizes, header.is_fortran);
  if (!layout) {
    return {name, header.type, header.sizes, stored, [=, where = source.name()]() -> Tensor {
              fail<ValueError>("{}: its dtype {} is not supported", where, internal::quoted(header.type));
            }};
  }
  const int64_t bytes = layout->distinct_bytes();
  if (stored < bytes) source.refuse("it is cut short: the array needs {} bytes, and has {}", bytes, stored);
  if (stored > bytes) source.refuse("its last {} bytes belong to no array", stored - bytes);
  return {name, std::string(gradine::name(layout->dtype)), header.sizes, bytes,
          [=] { return layout->load(file.open().part(header.end, bytes, kWhat), kWhat); }};
}

}  // namespace

std::optional<Strided> numpy_layout(std::string_view type, const std::vector<int64_t>& sizes, bool is_fortran) {
  const Type* found = std::ranges::find(kTypes, type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0), &Type::code);
  if (found == std::end(kTypes)) return std::nullopt;
  Strided layout{.dtype = found->dtype, .sizes = sizes, .strides = sizes, .is_big_endian = type.starts_with('>')};
  int64_t stride = 1;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const size_t axis = is_fortran ? i : sizes.size() - 1 - i;
    layout.strides[axis] = stride;
    stride *= sizes[axis];
  }
  return layout;
}

Contents read_npy(const Source& source) {
  const ArchiveMember whole{.bytes = source.size(), .open_start = [=](int64_t) { return source; }};
  return {.format = "NumPy array", .tensors = {describe(kLoneTensor, whole)}};
}

bool numpy_has(DType dtype) { return std::ranges::count(kTypes, dtype, &Type::dtype) > 0; }

std::string npy_header(DType dtype, const Shape& shape) {
  constexpr size_t kPrefaceBytes = 10;
  constexpr size_t kAlignment = 64;
  ensure(numpy_has(dtype), "only NumPy's dtypes are written as .npy");
  std::string text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': {}}}",
                                 std::ranges::find(kTypes, dtype, &Type::dtype)->code, to_string(shape));
  text.append(kAlignment - 1 - (kPrefaceBytes + text.size()) % kAlignment, ' ') += '\n';
  const std::string version_and_size = {1, 0, static_cast<char>(text.size() % 256),
                                        static_cast<char>(text.size() / 256)};
  return "\x93NUMPY" + version_and_size + text;
}

bool is_npz(const Archive& zip) {
  return std::ranges::all_of(zip, [](const ArchiveMember& member) { return member.name.ends_with(kEnding); });
}

Contents read_npz(const Archive& zip) {
  Contents contents{.format = "NumPy archive"};
  for (const ArchiveMember& member : zip)
    contents.tensors.push_back(describe(member.name.substr(0, member.name.size() - kEnding.size()), member));
  return contents;
}

}  // namespace gradine::internal
