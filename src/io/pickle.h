// Python's pickle, protocols 2 to 5, read as data. Where Python would import or call something, this only notes it.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "io/source.h"

namespace gradine::internal {

struct Pickled {
  enum class Kind : uint8_t {
    kNone,
    kBool,
    kInteger,
    kLongInteger,  // of over 64 bits. The text is its bytes, signed and little-endian
    kFloat,
    kText,
    kBytes,
    kTuple,
    kList,
    kSet,
    kDict,        // the items are keys and values in turn
    kGlobal,      // the text is its name, such as "collections.OrderedDict"
    kCall,        // of the global that the text names. The items are those that were set in its result
    kPersistent,  // a reference to something outside the pickle, which its arguments identify
    kTensor,      // not from a pickle itself: what a call turns out to be. The integer is its number
  };

  Kind kind = Kind::kNone;
  int64_t integer = 0;
  double real = 0;
  std::string text;
  std::vector<Pickled*> items;
  Pickled* arguments = nullptr;
  Pickled* state = nullptr;  // what `__setstate__` would be given
};

/// Owns the objects, which may be shared and may hold themselves.
class Pickle {
 public:
  static constexpr int64_t kMostOpcodes = 1 << 23;

  /// Reads one pickle, and leaves the cursor after it.
  Pickle(const Source& source, Cursor& cursor);
  Pickle(Pickle&&) noexcept = default;

  Pickled& root() const { return *root_; }
  const std::deque<Pickled>& objects() const { return objects_; }

 private:
  std::deque<Pickled> objects_;
  Pickled* root_;
};

}  // namespace gradine::internal
