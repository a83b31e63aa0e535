#include "io/contents.h"

#include "io/safetensors.h"
#include "io/shards.h"

namespace gradine::internal {
namespace {

Contents read_whole(const Source& source) { return read_safetensors(source); }

}  // namespace

nn::State Contents::load() const {
  nn::State state;
  for (const StoredTensor& tensor : tensors) state.emplace_back(tensor.name, tensor.load());
  return state;
}

Contents read_contents(const Source& source) {
  return is_index(source) ? read_shards(source, read_whole) : read_whole(source);
}

}  // namespace gradine::internal
