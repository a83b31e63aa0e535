// `_core.files`. What loads takes a tensor of a file's bytes.
#include "gradine/files.h"

#include "bindings/define.h"
#include "io/gguf.h"
#include "io/safetensors.h"
#include "io/shards.h"
#include "io/torch.h"

namespace gradine::bindings {
namespace {

using internal::Json;
using internal::Pickled;
using internal::Source;

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Text from a file need not be UTF-8. This keeps its bytes, as Python does for a file's name.
nb::object text_object(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

nb::object json_object(const Json& json) {
  if (json.is<bool>()) return to_python(json.as<bool>());
  if (json.is<int64_t>()) return to_python(json.as<int64_t>());
  if (json.is<double>()) return to_python(json.as<double>());
  if (json.is<std::string>()) return text_object(json.as<std::string>());
  if (json.is<Json::Array>()) {
    nb::list list;
    for (const Json& item : json.as<Json::Array>()) list.append(json_object(item));
    return list;
  }
  if (!json.is<Json::Object>()) return nb::none();
  nb::dict dict;
  for (const auto& [key, value] : json.as<Json::Object>()) dict[text_object(key)] = json_object(value);
  return dict;
}

nb::object state_object(const nn::State& state) {
  nb::dict dict;
  for (const auto& [name, tensor] : state) dict[text_object(name)] = to_python(tensor);
  return dict;
}

nb::object pickled_object(const Pickled& value, const nb::list& tensors) {
  using Kind = Pickled::Kind;
  nb::list items;
  for (const Pickled* item : value.items) items.append(pickled_object(*item, tensors));
  switch (value.kind) {
    case Kind::kBool: return to_python(value.integer != 0);
    case Kind::kInteger: return to_python(value.integer);
    case Kind::kLongInteger:
      return nb::handle(&PyLong_Type)
          .attr("from_bytes")(nb::bytes(value.text.data(), value.text.size()), "little", nb::arg("signed") = true);
    case Kind::kFloat: return to_python(value.real);
    case Kind::kGlobal:
    case Kind::kText: return text_object(value.text);
    case Kind::kBytes: return nb::bytes(value.text.data(), value.text.size());
    case Kind::kTuple: return checked(PyList_AsTuple(items.ptr()));
    case Kind::kList: return items;
    case Kind::kSet: return checked(PySet_New(items.ptr()));
    case Kind::kDict: {
      nb::dict dict;
      for (size_t i = 0; i < items.size(); i += 2) dict[nb::object(items[i])] = nb::object(items[i + 1]);
      return dict;
    }
    case Kind::kTensor: return tensors[value.integer];
    default: return nb::none();
  }
}

nb::object torch_load(const Tensor& bytes) {
  const Source source = run(Gil::kRelease, [&] { return Source(bytes); });
  const internal::TorchCheckpoint checkpoint = run(Gil::kRelease, [&] { return internal::read_torch(source); });
  nb::list tensors;
  for (const internal::StoredTensor& tensor : checkpoint.tensors)
    tensors.append(to_python(run(Gil::kRelease, tensor.load)));
  try {
    return pickled_object(checkpoint.pickle.root(), tensors);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    source.refuse("its pickle has a list, a set or a dict as a key");
  }
}

nb::object gguf_load(const Tensor& bytes) {
  nn::State state;
  const Json metadata = run(Gil::kRelease, [&] {
    internal::Gguf gguf = internal::read_gguf(bytes);
    for (const internal::GgufTensor& tensor : gguf.tensors) state.emplace_back(tensor.name, tensor.values());
    return std::move(gguf.metadata);
  });
  return nb::make_tuple(json_object(metadata), state_object(state));
}

/// Where the data begins, and the header.
nb::object safe_load_header(const Tensor& bytes) {
  const auto [start, header] = run(Gil::kRelease, [&] {
    const Source source(bytes);
    const std::string_view text = internal::safetensors_header(source);
    return std::pair(sizeof(int64_t) + text.size(), Json::parse(text, source.name() + ": the header"));
  });
  return nb::make_tuple(start, json_object(header));
}

void save(const nn::State& tensors, const std::string& path,
          const std::vector<std::pair<std::string, std::string>>& metadata, std::optional<int64_t> shard_bytes) {
  safe_save(tensors, path, {metadata.begin(), metadata.end()}, shard_bytes);
}

void define_loader(nb::module_& module, const char* name, nn::State (*load)(const Source&)) {
  const auto call = [load](const Tensor& bytes) {
    return state_object(run(Gil::kRelease, [&] { return load(bytes); }));
  };
  define_typed<Tensor>(module, name, call, Gil::kHold);
}

}  // namespace

void bind_files(nb::module_& module) {
  using namespace internal;
  define_loader(module, "load", [](const Source& source) { return read_contents(source).load(); });
  define_loader(module, "safe_load", [](const Source& source) { return read_safetensors_or_shards(source).load(); });
  define_loader(module, "zip_extract", [](const Source& source) { return extract(list_zip(source)); });
  define_loader(module, "tar_extract", [](const Source& source) { return extract(list_tar(source)); });
  define(module, "torch_load", torch_load);
  define(module, "gguf_load", gguf_load);
  define(module, "safe_load_metadata", safe_load_header);
  define(module, "safe_save", save, Gil::kRelease);
}

}  // namespace gradine::bindings
