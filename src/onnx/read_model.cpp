// The messages of an ONNX file, from the model down to an attribute. Each enum gives the tags of one message's fields.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "io/archive.h"
#include "io/display.h"
#include "io/gguf.h"
#include "io/npy.h"
#include "io/safetensors.h"
#include "onnx/check_graph.h"
#include "onnx/fields.h"
#include "onnx/model.h"
#include "onnx/read_tensor.h"

namespace gradine::internal::onnx {
namespace {

/// Two bytes of a file can stand for hundreds in memory, so there are limits on what it may list.
constexpr int64_t kMostEntries = 1 << 22;
constexpr int64_t kMostListedNumbers = 1 << 26;

std::string domain_named(std::string name) { return name == "ai.onnx" ? "" : std::move(name); }

/// Converters write these for every size that they do not know, so two of them need not be equal.
std::string size_named(std::string name) {
  return name == "?" || name == "None" || name == "-1" ? "" : std::move(name);
}

/// As in the `type` field of an attribute.
enum AttributeKind : uint8_t {
  kFloat = 1,
  kInt = 2,
  kString = 3,
  kTensor = 4,
  kGraph = 5,
  kFloats = 6,
  kInts = 7,
  kStrings = 8,
  kSparseTensor = 11,
};

struct AttributeFields {
  std::string name;
  std::string reference;
  int64_t declared_kind = 0;
  int64_t given_kind = 0;
  int64_t kinds_given = 0;
  float real = 0;
  int64_t integer = 0;
  std::string_view bytes;  // a string, or the message of a tensor or a graph
  std::vector<double> reals;
  std::vector<int64_t> integers;
  std::vector<std::string> strings;
};

class ModelReader {
 public:
  ModelReader(const Source& source, std::vector<std::string> folders)
      : source_(source), tensors_(source, std::move(folders)) {}

  Model model() {
    enum : uint8_t {
      kIrVersion = 1,
      kProducer = 2,
      kProducerVersion = 3,
      kMainGraph = 7,
      kOpset = 8,
      kMetadata = 14,
      kFunction = 25
    };
    Model model;
    std::string producer_version;
    std::optional<std::string_view> main_graph;
    for (Field field(source_, source_.view()); next(field);) {
      switch (field.tag()) {
        case kIrVersion: model.ir_version = field.integer(); break;
        case kProducer: model.producer = field.text(); break;
        case kProducerVersion: producer_version = field.text(); break;
        case kOpset: add_opset(field, model.opsets); break;
        case kMetadata: model.metadata.push_back(field.entry()); break;
        case kFunction: add_function(field, model); break;
        case kMainGraph:
          if (std::exchange(main_graph, field.bytes())) source_.refuse("it has two main graphs");
          break;
        default: break;
      }
    }
    if (!main_graph) source_.refuse("it has no graph, so it is cut short or is not an ONNX model");
    if (model.opsets.empty()) source_.refuse("it names no opset, so it is cut short or is not an ONNX model");
    if (!model.producer.empty() && !producer_version.empty()) model.producer += " " + producer_version;
    model.graph = graph(*main_graph, {});
    return model;
  }

 private:
  struct Context {
    int depth = 0;
    bool is_in_function = false;
  };

  bool next(Field& field) {
    if (!field.next()) return false;
    count_entry();
    return true;
  }

  void count_entry() {
    if (++entries_ > kMostEntries) source_.refuse("its graphs have over {} entries", kMostEntries);
  }

  void add_opset(const Field& message, Opsets& opsets) {
    enum : uint8_t { kDomain = 1, kVersion = 2 };
    std::string domain;
    int64_t version = 0;
    for (Field field = message.inside(); field.next();) {
      if (field.tag() == kDomain) domain = domain_named(field.text());
      if (field.tag() == kVersion) version = field.integer();
    }
    opsets[domain] = std::max(opsets[domain], version);
  }

  void add_function(const Field& message, Model& model) {
    enum : uint8_t {
      kName = 1,
      kInput = 4,
      kOutput = 5,
      kNode = 7,
      kOpset = 9,
      kDomain = 10,
      kDefault = 11,
      kOverload = 13
    };
    Function function;
    Operation call;
    for (Field field = message.inside(); next(field);) {
      switch (field.tag()) {
        case kName: function.body.name = call.type = field.text(); break;
        case kInput: function.body.inputs.push_back({{field.text()}}); break;
        case kOutput: function.body.outputs.push_back({{field.text()}}); break;
        case kNode: function.body.operations.push_back(operation(field, {.is_in_function = true})); break;
        case kOpset: add_opset(field, function.opsets); break;
        case kDomain: call.domain = domain_named(field.text()); break;
        case kDefault: add_attribute(field, function.defaults, {}); break;
        case kOverload: call.overload = field.text(); break;
        default: break;
      }
    }
    sort_operations(function.body, source_);
    if (!model.functions.emplace(function_key(call), std::move(function)).second)
      source_.refuse("it defines the function {} twice", quoted(call.type));
  }

  Graph graph(std::string_view message, Context context) {
    enum : uint8_t { kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12, kSparseInitializer = 15 };
    if (context.depth > kDeepestNesting) source_.refuse("its graphs are nested over {} deep", kDeepestNesting);
    Graph graph;
    for (Field field(source_, message); next(field);) {
      switch (field.tag()) {
        case kNode: graph.operations.push_back(operation(field, context)); break;
        case kName: graph.name = field.text(); break;
        case kInitializer: graph.initializers.push_back(tensors_.dense(field.bytes())); break;
        case kInput: graph.inputs.push_back(declared(field)); break;
        case kOutput: graph.outputs.push_back(declared(field)); break;
        case kSparseInitializer: graph.initializers.push_back(tensors_.sparse(field.bytes())); break;
        default: break;
      }
    }
    sort_operations(graph, source_);
    return graph;
  }

  Operation operation(const Field& message, Context context) {
    enum : uint8_t { kInput = 1, kOutput = 2, kName = 3, kType = 4, kAttribute = 5, kDomain = 7, kOverload = 8 };
    Operation operation;
    for (Field field = message.inside(); next(field);) {
      switch (field.tag()) {
        case kInput: operation.inputs.push_back(field.text()); break;
        case kOutput: operation.outputs.push_back(field.text()); break;
        case kName: operation.name = field.text(); break;
        case kType: operation.type = field.text(); break;
        case kAttribute: add_attribute(field, operation.attributes, context); break;
        case kDomain: operation.domain = domain_named(field.text()); break;
        case kOverload: operation.overload = field.text(); break;
        default: break;
      }
    }
    if (operation.type.empty()) source_.refuse("the operation {} names no operator", quoted(operation.name));
    return operation;
  }

  void add_attribute(const Field& message, Attributes& attributes, Context context) {
    AttributeFields fields = attribute_fields(message);
    if (!attributes.emplace(fields.name, attribute(fields, context)).second)
      source_.refuse("the attribute {} is given twice", quoted(fields.name));
  }

  AttributeFields attribute_fields(const Field& message) {
    // The tag of a value is one more than its kind, but for a sparse tensor.
    enum : uint8_t { kName = 1, kKind = 20, kReference = 21, kSparse = 22 };
    AttributeFields fields;
    const auto list = [&](auto& numbers, auto number) {
      if (++listed_numbers_ > kMostListedNumbers)
        source_.refuse("its attributes list over {} numbers", kMostListedNumbers);
      numbers.push_back(number);
    };
    for (Field field = message.inside(); field.next();) {
      switch (field.tag()) {
        case kName: fields.name = field.text(); continue;
        case kKind: fields.declared_kind = field.integer(); continue;
        case kReference: fields.reference = field.text(); continue;
        case kFloat + 1: fields.real = field.real(); break;
        case kInt + 1: fields.integer = field.integer(); break;
        case kString + 1:
        case kTensor + 1:
        case kGraph + 1:
        case kSparse: fields.bytes = field.bytes(); break;
        case kFloats + 1:
          field.each_number(Field::Encoding::kFixed32, [&](uint64_t number) {
            list(fields.reals, std::bit_cast<float>(static_cast<uint32_t>(number)));
          });
          break;
        case kInts + 1:
          field.each_number(Field::Encoding::kVarint,
                            [&](uint64_t number) { list(fields.integers, static_cast<int64_t>(number)); });
          break;
        case kStrings + 1:
          count_entry();
          fields.strings.push_back(field.text());
          break;
        default: continue;
      }
      const int64_t kind = field.tag() == kSparse ? int64_t{kSparseTensor} : field.tag() - 1;
      if (std::exchange(fields.given_kind, kind) != kind) ++fields.kinds_given;
    }
    return fields;
  }

  Attribute attribute(AttributeFields& fields, Context context) {
    if (!fields.reference.empty()) {
      if (context.is_in_function) return Reference{fields.reference};
      source_.refuse("the attribute {} refers to one of a function's, but is not in a function", quoted(fields.name));
    }
    // Early files do not declare the kind, and some writers leave out a value that is zero or empty.
    const int64_t kind = fields.declared_kind != 0 ? fields.declared_kind : fields.given_kind;
    if (fields.kinds_given > 1 || (fields.kinds_given == 1 && fields.given_kind != kind))
      source_.refuse("the attribute {} holds a value that is not of its type", quoted(fields.name));
    ++context.depth;
    switch (kind) {
      case kFloat: return double{fields.real};
      case kInt: return fields.integer;
      case kString: return std::string(fields.bytes);
      case kTensor: return tensors_.dense(fields.bytes).second;
      case kGraph: return std::make_shared<const Graph>(graph(fields.bytes, context));
      case kFloats: return std::move(fields.reals);
      case kInts: return std::move(fields.integers);
      case kStrings: return std::move(fields.strings);
      case kSparseTensor: return tensors_.sparse(fields.bytes).second;
      default: return {};
    }
  }

  Declared declared(const Field& message) {
    enum : uint8_t { kName = 1, kType = 2 };
    Declared declared;
    for (Field field = message.inside(); field.next();) {
      if (field.tag() == kName) declared.port.name = field.text();
      if (field.tag() == kType) read_type(field, declared);
    }
    return declared;
  }

  /// It recurses twice at most: into an optional, and then into a sequence.
  void read_type(const Field& message, Declared& declared) {
    enum : uint8_t { kTensorType = 1, kSequence = 4, kMap = 5, kOpaque = 7, kSparse = 8, kOptional = 9 };
    enum : uint8_t { kItemType = 1 };
    nn::OnnxRunner::Port& port = declared.port;
    const auto read_item_type = [&](const Field& container) {
      for (Field field = container.inside(); field.next();) {
        if (field.tag() == kItemType) read_type(field, declared);
      }
    };
    for (Field field = message.inside(); field.next();) {
      if (field.tag() == kTensorType) read_tensor_type(field, declared);
      if (field.tag() == kMap) declared.foreign_kind = port.is_sequence ? "a sequence of maps" : "a map";
      if (field.tag() == kOpaque) declared.foreign_kind = "an opaque value";
      if (field.tag() == kSparse) declared.foreign_kind = "a sparse tensor";
      if (field.tag() != kSequence && field.tag() != kOptional) continue;
      bool& is_inside = field.tag() == kSequence ? port.is_sequence : port.is_optional;
      if (port.is_sequence || is_inside) {
        declared.foreign_kind = "a nested sequence or optional";
      } else {
        is_inside = true;
        read_item_type(field);
      }
    }
  }

  void read_tensor_type(const Field& message, Declared& declared) {
    enum : uint8_t { kElement = 1, kShape = 2 };
    for (Field field = message.inside(); field.next();) {
      if (field.tag() == kShape) declared.port.shape = shape(field);
      if (field.tag() != kElement) continue;
      const int64_t number = field.integer();
      declared.element = naming(source_.name(), [&] { return element_numbered(number); });
      declared.port.dtype = exact_dtype(declared.element);
    }
  }

  std::vector<nn::OnnxRunner::Port::Size> shape(const Field& message) {
    enum : uint8_t { kDimension = 1 };
    enum : uint8_t { kNumber = 1, kName = 2 };
    std::vector<nn::OnnxRunner::Port::Size> sizes;
    for (Field dimension = message.inside(); next(dimension);) {
      if (dimension.tag() != kDimension) continue;
      nn::OnnxRunner::Port::Size& size = sizes.emplace_back(std::string());
      for (Field field = dimension.inside(); field.next();) {
        if (field.tag() == kNumber && field.integer() >= 0) size = field.integer();  // some writers put -1 for any
        if (field.tag() == kName) size = size_named(field.text());
      }
    }
    return sizes;
  }

  const Source& source_;
  TensorReader tensors_;
  int64_t entries_ = 0;
  int64_t listed_numbers_ = 0;
};

/// A format that is easily taken for ONNX.
std::string_view other_format(const Source& source) {
  if (is_zip(source)) return "a zip archive, such as a PyTorch checkpoint";
  if (is_gguf(source)) return "a GGUF file";
  if (is_npy(source)) return "a .npy file";
  if (is_safetensors(source)) return "a safetensors file";
  if (source.size() >= 8 && source.view().substr(4, 4) == "ORTM") return "in ONNX Runtime's own format";
  return {};
}

Model read_checked(const Source& source, std::vector<std::string> folders) {
  if (!is_onnx(source)) {
    const std::string_view instead = other_format(source);
    if (instead.empty()) source.refuse_as_not("an ONNX model");
    source.refuse("it is not an ONNX model: it is {}", instead);
  }
  if (source.size() > UINT32_MAX) source.refuse("it is over 4 GiB, which protobuf cannot hold; use external data");
  Model model = ModelReader(source, std::move(folders)).model();
  check_model(model, source);
  return model;
}

}  // namespace

bool is_onnx(const Source& source) {
  // There is no magic number. These are the keys of the fields that a model may begin with.
  constexpr std::string_view kFirstBytes = "\x08\x12\x1a\x22\x28\x32\x3a\x42";
  return source.size() > 0 && kFirstBytes.find(source.view().front()) != std::string_view::npos &&
         other_format(source).empty();
}

Model read_model(const Source& source, const std::optional<std::string>& folder) {
  std::vector<std::string> folders;
  if (folder) folders.push_back(folder->empty() ? "." : *folder);
  return read_checked(source, std::move(folders));
}

Model read_model(const std::string& path) { return read_checked(Source::open(path), folders_of_model(path)); }

}  // namespace gradine::internal::onnx
