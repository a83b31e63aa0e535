// What `torch.save` writes: a pickle, and the storages that it refers to. They are members of a zip or, in the format
// from before PyTorch 1.6, follow one another.
#pragma once

#include "io/archive.h"
#include "io/contents.h"
#include "io/pickle.h"

namespace gradine::internal {

struct TorchCheckpoint {
  /// Its root is a tree of plain values and tensors, whose depth and size are bounded. A global there is a name.
  Pickle pickle;
  std::vector<StoredTensor> tensors;  // by number, with no names
};

bool is_legacy_torch(const Source& source);
bool is_torch(const Archive& zip);
TorchCheckpoint read_torch(const Source& source);

/// The tensors under names such as "model.layers.0.weight". The metadata is the numbers and texts at the top.
Contents read_torch_contents(const Source& source);

}  // namespace gradine::internal
