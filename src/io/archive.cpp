#include "io/archive.h"

#include <map>

namespace gradine::internal {

nn::State extract(const Archive& archive) {
  nn::State state;
  std::map<size_t, Tensor> extracted;
  for (size_t i = 0; i < archive.size(); ++i) {
    if (!archive[i].open_start) continue;
    const size_t original = archive[i].original.value_or(i);
    if (!extracted.contains(original)) {
      const Source member = archive[i].open();
      extracted.emplace(original, member.tensor(0, {member.size()}, DType::kUInt8, "its data"));
    }
    state.emplace_back(archive[i].name, extracted.at(original));
  }
  return state;
}

}  // namespace gradine::internal
