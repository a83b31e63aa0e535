#include "io/torch_values.h"

#include <algorithm>
#include <map>
#include <memory>

#include "io/display.h"
#include "io/npy.h"
#include "io/strided.h"

namespace gradine::internal {
namespace {

using Kind = Pickled::Kind;

constexpr int kDeepest = 64;
constexpr int64_t kMostValues = 1 << 23;
constexpr int64_t kBytesPerValue = 64;  // so many of a text count as one more value
constexpr std::string_view kWhat = "a tensor";

enum class Meaning : uint8_t {
  kTensor,
  kTypedTensor,
  kParameter,
  kTensorWithAttributes,
  kDict,
  kEmptyDict,
  kNamespace,
  kTuple,
  kList,
  kSet,
  kBytes,
  kName,
  kPath,
  kNumpyScalar,
  kNumpyArray,
  kNumpyBuffer,
  kArgument,  // known only as an argument of another
};

const std::map<std::string_view, Meaning> kGlobals = {
    {"torch._utils._rebuild_tensor", Meaning::kTensor},
    {"torch._utils._rebuild_tensor_v2", Meaning::kTensor},
    {"torch._utils._rebuild_tensor_v3", Meaning::kTypedTensor},
    {"torch._utils._rebuild_parameter", Meaning::kParameter},
    {"torch._utils._rebuild_parameter_with_state", Meaning::kParameter},
    {"torch._tensor._rebuild_from_type_v2", Meaning::kTensorWithAttributes},
    {"torch.Tensor", Meaning::kArgument},
    {"torch.Size", Meaning::kTuple},
    {"torch.device", Meaning::kName},
    {"torch.torch_version.TorchVersion", Meaning::kName},
    {"collections.deque", Meaning::kList},
    {"collections.OrderedDict", Meaning::kDict},
    {"collections.Counter", Meaning::kDict},
    {"collections.defaultdict", Meaning::kEmptyDict},
    {"argparse.Namespace", Meaning::kNamespace},
    {"pathlib.PosixPath", Meaning::kPath},
    {"pathlib._local.PosixPath", Meaning::kPath},
    {"_codecs.encode", Meaning::kBytes},
    {"builtins.bytes", Meaning::kBytes},
    {"builtins.bytearray", Meaning::kBytes},
    {"builtins.set", Meaning::kSet},
    {"builtins.frozenset", Meaning::kSet},
    {"builtins.float", Meaning::kArgument},
    {"builtins.int", Meaning::kArgument},
    {"builtins.long", Meaning::kArgument},
    {"builtins.dict", Meaning::kArgument},
    {"builtins.list", Meaning::kArgument},
    {"numpy.core.multiarray.scalar", Meaning::kNumpyScalar},
    {"numpy.core.multiarray._reconstruct", Meaning::kNumpyArray},
    {"numpy.core.numeric._frombuffer", Meaning::kNumpyBuffer},
    {"numpy.ndarray", Meaning::kArgument},
    {"numpy.dtype", Meaning::kArgument},
};

/// The classes of storages, and the dtypes, whose names are those of ours but for float8.
const std::map<std::string_view, DType> kTypes = {
    {"BoolStorage", DType::kBool},      {"CharStorage", DType::kInt8},
    {"ByteStorage", DType::kUInt8},     {"storage.UntypedStorage", DType::kUInt8},
    {"ShortStorage", DType::kInt16},    {"IntStorage", DType::kInt32},
    {"LongStorage", DType::kInt64},     {"HalfStorage", DType::kFloat16},
    {"FloatStorage", DType::kFloat32},  {"BFloat16Storage", DType::kBFloat16},
    {"DoubleStorage", DType::kFloat64}, {"float8_e4m3fn", DType::kFp8E4M3},
    {"float8_e5m2", DType::kFp8E5M2},
};

std::optional<DType> dtype_named(std::string_view global) {
  if (!global.starts_with("torch.")) return std::nullopt;
  global.remove_prefix(global.starts_with("torch.cuda.") ? 11 : 6);
  return kTypes.contains(global) ? kTypes.at(global) : parse_dtype(global);
}

std::optional<Meaning> meaning_of(std::string global) {
  // The same modules, as other versions of Python and NumPy name them.
  for (const auto& [other, ours] : {std::pair("__builtin__.", "builtins."), std::pair("numpy._core.", "numpy.core.")}) {
    if (global.starts_with(other)) global.replace(0, std::strlen(other), ours);
  }
  if (dtype_named(global)) return Meaning::kArgument;
  const auto found = kGlobals.find(global);
  return found == kGlobals.end() ? std::nullopt : std::optional(found->second);
}

/// The items of a tuple in the pickle, such as a call's arguments. Asking for what is not there refuses the file.
class Fields {
 public:
  Fields(const Pickled* tuple, std::string owner, const Source& file)
      : tuple_(tuple), owner_(std::move(owner)), file_(file) {
    if (tuple == nullptr || (tuple->kind != Kind::kTuple && tuple->kind != Kind::kList)) refuse();
  }

  size_t size() const { return tuple_->items.size(); }
  Pickled& operator[](size_t i) const {
    if (i >= size()) refuse();
    return *tuple_->items[i];
  }
  Pickled& at(size_t i, Kind kind) const {
    if ((*this)[i].kind != kind) refuse();
    return (*this)[i];
  }
  Fields inner(const Pickled* tuple) const { return {tuple, owner_, file_}; }
  int64_t integer(size_t i) const { return at(i, Kind::kInteger).integer; }
  /// Sizes or strides.
  std::vector<int64_t> integers(size_t i) const {
    const Fields numbers = inner(&(*this)[i]);
    std::vector<int64_t> result;
    for (size_t j = 0; j < numbers.size(); ++j) result.push_back(numbers.integer(j));
    return result;
  }
  DType dtype(size_t i) const {
    const std::optional<DType> dtype = dtype_named(at(i, Kind::kGlobal).text);
    if (!dtype) refuse();
    return *dtype;
  }
  [[noreturn]] void refuse() const { file_.refuse("its pickle has malformed arguments for {}", owner_); }

 private:
  const Pickled* tuple_;
  std::string owner_;
  const Source& file_;
};

/// Its arguments are "storage", a class, a key, a device, a count, and in the old format what it is a view of.
TorchStorage storage_in(const Pickled& reference, const Source& file) {
  constexpr size_t kLongestKey = 256;
  const Fields fields(reference.arguments, "a storage", file);
  const std::string& key = fields.at(2, Kind::kText).text;
  if (fields.at(0, Kind::kText).text != "storage" || key.size() > kLongestKey) fields.refuse();
  if (fields.size() > 5 && fields[5].kind != Kind::kNone)
    file.refuse("it has a view of a storage, as PyTorch before 0.4 wrote them, which is not supported");
  return {key, fields.dtype(1), file.count_elements({fields.integer(4)}, "a storage")};
}

/// Protocol 2 writes bytes as a text, with a character for each.
std::string latin1_from_utf8(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_pair = (text[i] & 0x80) != 0 && i + 1 < text.size();
    bytes += is_pair ? static_cast<char>((text[i] & 0x03) << 6 | (text[i + 1] & 0x3F)) : text[i];
    i += is_pair ? 1 : 0;
  }
  return bytes;
}

class Resolver {
 public:
  Resolver(const TorchData& data, const Source& file) : data_(data), file_(file) {}

  std::vector<StoredTensor> run(Pickled& root) {
    visit(root, 0);
    return std::move(tensors_);
  }

 private:
  /// What is shared is visited each time, which is what counts the size of the tree.
  void visit(Pickled& object, int depth) {
    if (depth > kDeepest) file_.refuse("its pickle is nested over {} deep, or holds itself", kDeepest);
    if (object.kind == Kind::kCall) object = result_of(object, depth);
    if (object.kind == Kind::kPersistent) file_.refuse("it has a storage outside any tensor, which is not supported");
    spend(1 + std::ssize(object.text) / kBytesPerValue);
    if (object.kind == Kind::kDict && object.items.size() % 2 != 0) file_.refuse("its pickle has a key with no value");
    for (size_t i = 0; i < object.items.size(); ++i) visit(*object.items[i], depth + 1);
  }

  /// Anything that is shared can be made to count many times, so all work is paid for.
  void spend(int64_t values) {
    if ((values_ += values) > kMostValues)
      file_.refuse("its pickle holds more than the {} values that are the limit", kMostValues);
  }

  Pickled result_of(const Pickled& call, int depth) {
    const Fields arguments(call.arguments, call.text, file_);
    const Meaning meaning = meaning_of(call.text).value_or(Meaning::kArgument);
    switch (meaning) {
      case Meaning::kTensor:
      case Meaning::kTypedTensor: return tensor(arguments, meaning);
      case Meaning::kParameter: visit(arguments[0], depth + 1); return arguments.at(0, Kind::kTensor);
      case Meaning::kTensorWithAttributes: {
        Pickled plain{.kind = Kind::kCall, .text = arguments.at(0, Kind::kGlobal).text, .arguments = &arguments[2]};
        visit(plain, depth + 1);
        return plain;
      }
      case Meaning::kDict: return dict(call, arguments);
      case Meaning::kEmptyDict: return {.kind = Kind::kDict, .items = call.items};
      case Meaning::kNamespace:
        if (call.state != nullptr && call.state->kind != Kind::kDict) arguments.refuse();
        return call.state != nullptr ? *call.state : Pickled{Kind::kDict};
      case Meaning::kTuple: return arguments.at(0, Kind::kTuple);
      case Meaning::kList:
        if (arguments.size() > 0 && !arguments[0].items.empty()) arguments.refuse();
        return {.kind = Kind::kList, .items = call.items};
      case Meaning::kSet: return {.kind = Kind::kSet, .items = arguments.at(0, Kind::kList).items};
      case Meaning::kBytes:
        if (arguments.size() == 0) return {Kind::kBytes};
        if (arguments.size() == 1) {
          visit(arguments[0], depth + 1);
          return arguments.at(0, Kind::kBytes);
        }
        if (arguments.at(1, Kind::kText).text != "latin1") arguments.refuse();
        return {.kind = Kind::kBytes, .text = latin1_from_utf8(arguments.at(0, Kind::kText).text)};
      case Meaning::kName: return joined(arguments, ':');
      case Meaning::kPath: return joined(arguments, '/');
      case Meaning::kNumpyScalar: {
        const Strided layout = numpy_array(arguments.at(0, Kind::kCall), {}, false);
        return number(layout.load(numpy_data(arguments[1], layout, depth), kWhat));
      }
      case Meaning::kNumpyArray: {
        const Fields state = arguments.inner(call.state);  // a version, sizes, a dtype, the order, the elements
        const Strided layout = numpy_array(state.at(2, Kind::kCall), state.integers(1), state[3].integer != 0);
        return add(layout, [elements = numpy_data(state[4], layout, depth)] { return elements; });
      }
      case Meaning::kNumpyBuffer: {  // the elements, a dtype, sizes, the order
        const std::string& order = arguments.at(3, Kind::kText).text;
        if (order != "C" && order != "F") arguments.refuse();
        const Strided layout = numpy_array(arguments.at(1, Kind::kCall), arguments.integers(2), order == "F");
        return add(layout, [elements = numpy_data(arguments[0], layout, depth)] { return elements; });
      }
      case Meaning::kArgument: break;
    }
    file_.refuse("its pickle calls {}, which is not supported there", internal::quoted(call.text));
  }

  /// The argument is a dict, or from Python 2 a list of pairs.
  Pickled dict(const Pickled& call, const Fields& arguments) {
    Pickled result{Kind::kDict};
    if (arguments.size() > 0 && arguments[0].kind == Kind::kDict) {
      result.items = arguments[0].items;
    } else if (arguments.size() > 0) {
      for (const Pickled* item : arguments.at(0, Kind::kList).items) {
        const Fields pair = arguments.inner(item);
        result.items.insert(result.items.end(), {&pair[0], &pair[1]});
      }
    }
    result.items.insert(result.items.end(), call.items.begin(), call.items.end());
    return result;
  }

  Pickled joined(const Fields& parts, char separator) {
    std::string text;
    for (size_t i = 0; i < parts.size(); ++i) {
      spend(1 + std::ssize(parts[i].text) / kBytesPerValue);
      if (i > 0 && !text.ends_with(separator)) text += separator;
      text += parts[i].kind == Kind::kInteger ? std::to_string(parts[i].integer) : parts.at(i, Kind::kText).text;
    }
    return {.kind = Kind::kText, .text = std::move(text)};
  }

  /// The arguments are a storage, an offset, sizes, strides, requires_grad, hooks, perhaps a dtype, and perhaps flags.
  Pickled tensor(const Fields& arguments, Meaning meaning) {
    const bool is_typed = meaning == Meaning::kTypedTensor;
    const TorchStorage storage = storage_in(arguments.at(0, Kind::kPersistent), file_);
    const Strided layout{is_typed ? arguments.dtype(6) : storage.dtype, arguments.integers(2), arguments.integers(3),
                         arguments.integer(1), data_.is_big_endian};
    if (const size_t flags = is_typed ? 7 : 6; flags < arguments.size() && !arguments[flags].items.empty())
      file_.refuse("it has a lazily negated or conjugated tensor, which is not supported");
    layout.check(storage.bytes(), file_, kWhat);
    // Tied weights are one tensor, as they are in PyTorch.
    const auto [view, is_new] = views_.try_emplace({storage.key, layout}, tensors_.size());
    if (!is_new) return {Kind::kTensor, view->second};
    return add(layout, data_.storages.at(storage.key));
  }

  Strided numpy_array(const Pickled& dtype, const std::vector<int64_t>& sizes, bool is_fortran) const {
    const std::string type = Fields(dtype.state, "numpy.dtype", file_).at(1, Kind::kText).text +
                             Fields(dtype.arguments, "numpy.dtype", file_).at(0, Kind::kText).text;
    file_.count_elements(sizes, kWhat);
    const std::optional<Strided> layout = numpy_layout(type, sizes, is_fortran);
    if (!layout) file_.refuse("it has a NumPy value of the dtype {}, which is not supported", internal::quoted(type));
    return *layout;
  }

  Source numpy_data(Pickled& elements, const Strided& layout, int depth) {
    visit(elements, depth + 1);
    layout.check(std::ssize(elements.text), file_, kWhat);
    const auto bytes = std::make_shared<const std::string>(elements.text);
    return {Bytes{std::as_bytes(std::span(*bytes)), bytes}, file_.name()};
  }

  static Pickled number(const Tensor& scalar) {
    if (scalar.is_floating_point()) return {.kind = Kind::kFloat, .real = scalar.item<double>()};
    const auto integer = scalar.item<int64_t>();
    if (scalar.dtype() != DType::kUInt64 || integer >= 0)
      return {scalar.dtype() == DType::kBool ? Kind::kBool : Kind::kInteger, integer};
    return {.kind = Kind::kLongInteger,
            .text = std::string(reinterpret_cast<const char*>(&integer), sizeof integer) + '\0'};
  }

  Pickled add(const Strided& layout, std::function<Source()> open) {
    // Views may overlap, and each may have to be copied.
    constexpr int64_t kMostOverlap = 16;
    constexpr int64_t kAlwaysAllowed = 256 << 20;
    if ((viewed_bytes_ += layout.distinct_bytes()) > kAlwaysAllowed + kMostOverlap * data_.bytes)
      file_.refuse("its tensors are views of the same data more than the {} times that are the limit", kMostOverlap);
    tensors_.push_back({.type = std::string(name(layout.dtype)),
                        .sizes = layout.sizes,
                        .bytes = layout.distinct_bytes(),
                        .load = once<Tensor>([layout, open = std::move(open)] { return layout.load(open(), kWhat); })});
    return {Kind::kTensor, std::ssize(tensors_) - 1};
  }

  const TorchData& data_;
  const Source& file_;
  std::vector<StoredTensor> tensors_;
  std::map<std::pair<std::string, Strided>, int64_t> views_;
  int64_t values_ = 0;
  int64_t viewed_bytes_ = 0;
};

}  // namespace

std::vector<TorchStorage> storages_of(const Pickle& pickle, const Source& file) {
  for (const Pickled& object : pickle.objects()) {
    if (object.kind != Kind::kGlobal || meaning_of(object.text)) continue;
    file.refuse("its pickle needs {}, and only tensors and plain data are loaded, since no code is run. {}",
                internal::quoted(object.text),
                object.text.starts_with("__torch__") ? "TorchScript is not supported"
                                                     : "Save a state_dict instead, or leave that value out");
  }
  std::vector<TorchStorage> storages;
  std::map<std::string, int64_t> sizes;
  for (const Pickled& object : pickle.objects()) {
    if (object.kind != Kind::kPersistent) continue;
    const TorchStorage storage = storage_in(object, file);
    const auto [known, is_new] = sizes.try_emplace(storage.key, storage.bytes());
    if (known->second != storage.bytes()) file.refuse("storage {} has two sizes", internal::quoted(storage.key));
    if (is_new) storages.push_back(storage);
  }
  return storages;
}

std::vector<StoredTensor> resolve_calls(const Pickle& pickle, const TorchData& data, const Source& file) {
  return Resolver(data, file).run(pickle.root());
}

}  // namespace gradine::internal
