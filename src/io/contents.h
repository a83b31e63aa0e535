// What a file of tensors holds. Finding that out checks the file's structure, and reads none of the elements.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "gradine/state.h"
#include "io/json.h"
#include "io/source.h"

namespace gradine::internal {

struct StoredTensor {
  std::string name;
  std::string type;  // a dtype's name, or the file's own word for a type that has no dtype
  std::vector<int64_t> sizes;
  int64_t bytes = 0;
  /// It refuses a type that cannot be loaded.
  std::function<Tensor()> load;
};

struct Contents {
  std::string format;
  Json::Object metadata;
  std::vector<StoredTensor> tensors;

  nn::State load() const;
};

/// What a file that holds just one tensor, with no name, calls it.
inline constexpr char kLoneTensor[] = "tensor";

/// Tells the format from the bytes.
Contents read_contents(const Source& source);

}  // namespace gradine::internal
