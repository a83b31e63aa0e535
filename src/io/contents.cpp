#include "io/contents.h"

#include <unordered_set>

#include "io/display.h"
#include "io/gguf.h"
#include "io/inflate.h"
#include "io/npy.h"
#include "io/safetensors.h"
#include "io/shards.h"
#include "io/torch.h"

namespace gradine::internal {
namespace {

Contents read_gguf_contents(const Source& source) {
  const Gguf gguf = read_gguf(source);
  Contents contents{.format = "GGUF", .metadata = gguf.metadata.as<Json::Object>()};
  for (const GgufTensor& tensor : gguf.tensors) {
    contents.tensors.push_back({tensor.name, std::string(tensor.type), tensor.sizes, tensor.stored.nbytes().value(),
                                [=] { return tensor.values(); }});
  }
  return contents;
}

Contents read_whole(const Source& source) {
  if (is_gguf(source)) return read_gguf_contents(source);
  if (is_npy(source)) return read_npy(source);
  if (is_safetensors(source)) return read_safetensors(source);
  if (is_legacy_torch(source)) return read_torch_contents(source);
  if (is_zip(source)) {
    const Archive zip = list_zip(source);
    if (is_torch(zip)) return read_torch_contents(source);
    if (is_npz(zip)) return read_npz(zip);
    source.refuse("it is a zip archive, but neither a PyTorch checkpoint nor a .npz");
  }
  if (is_gzip(source) || is_tar(source)) source.refuse("it is a tar archive or is gzipped; unpack it first");
  source.refuse_as_not("in a known format (safetensors, GGUF, PyTorch, .npy, .npz)");
}

}  // namespace

nn::State Contents::load() const {
  nn::State state;
  for (const StoredTensor& tensor : tensors) state.emplace_back(tensor.name, tensor.load());
  return state;
}

Contents read_contents(const Source& source) {
  Contents contents = is_index(source) ? read_shards(source, read_whole) : read_whole(source);
  std::unordered_set<std::string_view> names;
  for (const StoredTensor& tensor : contents.tensors) {
    if (!names.insert(tensor.name).second) source.refuse("it has {} twice", internal::quoted(tensor.name));
  }
  return contents;
}

}  // namespace gradine::internal
