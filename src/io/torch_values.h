// What the calls in the pickle of a PyTorch checkpoint stand for. Only the few that make data are known.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/contents.h"
#include "io/pickle.h"

namespace gradine::internal {

/// Calls `make` only the first time that it, or a copy of it, is called. It then lets go of what `make` held.
template <class Result>
std::function<Result()> once(std::function<Result()> make) {
  using Progress = std::pair<std::function<Result()>, std::optional<Result>>;
  return [progress = std::make_shared<Progress>(std::move(make), std::nullopt)] {
    auto& [pending, result] = *progress;
    if (!result) result = pending();
    pending = nullptr;
    return *result;
  };
}

/// A block of elements that lies outside the pickle, and that tensors are views of.
struct TorchStorage {
  std::string key;
  DType dtype;
  int64_t count;
  int64_t bytes() const { return count * itemsize(dtype); }
};

/// Every storage that the pickle refers to, once. It refuses a pickle that names a global which is not known, so call
/// it first.
std::vector<TorchStorage> storages_of(const Pickle& pickle, const Source& file);

struct TorchData {
  /// What opens each storage, by its key.
  std::map<std::string, std::function<Source()>> storages;
  int64_t bytes = 0;  // of all storages
  bool is_big_endian = false;
};

/// Turns each call that the root holds into the value that it would give, in place, and gives the tensors by number.
/// The root is then a tree of bounded depth and size, even with what is shared written out each time.
std::vector<StoredTensor> resolve_calls(const Pickle& pickle, const TorchData& data, const Source& file);

}  // namespace gradine::internal
