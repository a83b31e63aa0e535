#include "io/pickle.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>

namespace gradine::internal {
namespace {

using Kind = Pickled::Kind;

constexpr std::string_view kWhat = "the pickle";
constexpr size_t kLongestGlobal = 256;

/// Those that protocols 2 to 5 write, but for extensions and buffers outside the pickle.
enum class Opcode : uint8_t {
  kProtocol = 0x80,
  kFrame = 0x95,
  kStop = '.',
  kMark = '(',
  kPop = '0',
  kPopMark = '1',
  kPut1 = 'q',
  kPut4 = 'r',
  kMemoize = 0x94,
  kGet1 = 'h',
  kGet4 = 'j',
  kNone = 'N',
  kTrue = 0x88,
  kFalse = 0x89,
  kDecimal = 'I',
  kInteger1 = 'K',
  kInteger2 = 'M',
  kInteger4 = 'J',
  kLong1 = 0x8A,
  kLong4 = 0x8B,
  kFloat = 'G',
  kOldText1 = 'U',
  kOldText4 = 'T',
  kText1 = 0x8C,
  kText4 = 'X',
  kText8 = 0x8D,
  kBytes1 = 'C',
  kBytes4 = 'B',
  kBytes8 = 0x8E,
  kByteArray8 = 0x96,
  kTuple0 = ')',
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kTuple = 't',
  kEmptyList = ']',
  kAppend = 'a',
  kAppends = 'e',
  kEmptyDict = '}',
  kSetItem = 's',
  kSetItems = 'u',
  kEmptySet = 0x8F,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kGlobal = 'c',
  kStackGlobal = 0x93,
  kReduce = 'R',
  kNewObject = 0x81,
  kBuild = 'b',
  kPersistent = 'Q',
};

class Machine {
 public:
  Machine(const Source& source, Cursor& cursor, std::deque<Pickled>& objects)
      : source_(source), cursor_(cursor), objects_(objects) {}

  Pickled* run() {
    for (int64_t count = 0; count < Pickle::kMostOpcodes; ++count) {
      const auto opcode = next<Opcode>();
      if (opcode == Opcode::kStop) return pop();
      if (!step_machine(opcode) && !step_scalar(opcode) && !step_container(opcode) && !step_object(opcode))
        refuse(fmt::format("the opcode {:#04x} is not supported", static_cast<int>(opcode)));
    }
    source_.refuse("its pickle has more than the {} opcodes that are the limit", Pickle::kMostOpcodes);
  }

 private:
  // Each of these gives whether the opcode is one of its own.

  bool step_machine(Opcode opcode) {
    switch (opcode) {
      case Opcode::kProtocol:
        if (next<uint8_t>() > 5) refuse("its protocol is newer than 5");
        break;
      case Opcode::kFrame: next<int64_t>(); break;
      case Opcode::kMark: marks_.push_back(stack_.size()); break;
      case Opcode::kPop: pop(); break;
      case Opcode::kPopMark: pop_to_mark(); break;
      case Opcode::kPut1: remember(next<uint8_t>()); break;
      case Opcode::kPut4: remember(next<uint32_t>()); break;
      case Opcode::kMemoize: remember(memo_.size()); break;
      case Opcode::kGet1: recall(next<uint8_t>()); break;
      case Opcode::kGet4: recall(next<uint32_t>()); break;
      default: return false;
    }
    return true;
  }

  bool step_scalar(Opcode opcode) {
    switch (opcode) {
      case Opcode::kNone: push({}); break;
      case Opcode::kTrue: push({Kind::kBool, 1}); break;
      case Opcode::kFalse: push({Kind::kBool, 0}); break;
      case Opcode::kDecimal: push_decimal(line()); break;
      case Opcode::kInteger1: push({Kind::kInteger, next<uint8_t>()}); break;
      case Opcode::kInteger2: push({Kind::kInteger, next<uint16_t>()}); break;
      case Opcode::kInteger4: push({Kind::kInteger, next<int32_t>()}); break;
      case Opcode::kLong1: push_long(counted<uint8_t>()); break;
      case Opcode::kLong4: push_long(counted<int32_t>()); break;
      case Opcode::kFloat:
        push({.kind = Kind::kFloat, .real = std::bit_cast<double>(__builtin_bswap64(next<uint64_t>()))});
        break;
      case Opcode::kOldText1:
      case Opcode::kText1: push({.kind = Kind::kText, .text = counted<uint8_t>()}); break;
      case Opcode::kOldText4:
      case Opcode::kText4: push({.kind = Kind::kText, .text = counted<uint32_t>()}); break;
      case Opcode::kText8: push({.kind = Kind::kText, .text = counted<int64_t>()}); break;
      case Opcode::kBytes1: push({.kind = Kind::kBytes, .text = counted<uint8_t>()}); break;
      case Opcode::kBytes4: push({.kind = Kind::kBytes, .text = counted<uint32_t>()}); break;
      case Opcode::kBytes8:
      case Opcode::kByteArray8: push({.kind = Kind::kBytes, .text = counted<int64_t>()}); break;
      default: return false;
    }
    return true;
  }

  bool step_container(Opcode opcode) {
    switch (opcode) {
      case Opcode::kTuple0: push({Kind::kTuple}); break;
      case Opcode::kTuple1: push({.kind = Kind::kTuple, .items = pop_last(1)}); break;
      case Opcode::kTuple2: push({.kind = Kind::kTuple, .items = pop_last(2)}); break;
      case Opcode::kTuple3: push({.kind = Kind::kTuple, .items = pop_last(3)}); break;
      case Opcode::kTuple: push({.kind = Kind::kTuple, .items = pop_to_mark()}); break;
      case Opcode::kEmptyList: push({Kind::kList}); break;
      case Opcode::kAppend: extend(Kind::kList, pop_last(1)); break;
      case Opcode::kAppends: extend(Kind::kList, pop_to_mark()); break;
      case Opcode::kEmptyDict: push({Kind::kDict}); break;
      case Opcode::kSetItem: extend(Kind::kDict, pop_last(2)); break;
      case Opcode::kSetItems: extend(Kind::kDict, pop_to_mark()); break;
      case Opcode::kEmptySet: push({Kind::kSet}); break;
      case Opcode::kAddItems: extend(Kind::kSet, pop_to_mark()); break;
      case Opcode::kFrozenSet: push({.kind = Kind::kSet, .items = pop_to_mark()}); break;
      default: return false;
    }
    return true;
  }

  bool step_object(Opcode opcode) {
    switch (opcode) {
      case Opcode::kGlobal: {
        const std::string_view module = line();
        push_global(module, line());
        break;
      }
      case Opcode::kStackGlobal: {
        const std::string_view name = pop(Kind::kText)->text;
        push_global(pop(Kind::kText)->text, name);
        break;
      }
      case Opcode::kReduce:
      case Opcode::kNewObject: {
        Pickled* arguments = pop(Kind::kTuple);
        push({.kind = Kind::kCall, .text = pop(Kind::kGlobal)->text, .arguments = arguments});
        break;
      }
      case Opcode::kBuild: {
        Pickled* state = pop();
        top(Kind::kCall).state = state;
        break;
      }
      case Opcode::kPersistent: push({.kind = Kind::kPersistent, .arguments = pop()}); break;
      default: return false;
    }
    return true;
  }

  [[noreturn]] void refuse(std::string_view fault) const {
    source_.refuse("its pickle cannot be read at byte {}: {}", cursor_.offset() - 1, fault);
  }

  template <class Number>
  Number next() {
    return cursor_.next<Number>(kWhat);
  }

  template <class Count>
  std::string counted() {
    return std::string(cursor_.take(next<Count>(), kWhat));
  }

  std::string_view line() {
    const std::string_view rest = source_.view().substr(cursor_.offset());
    const std::string_view text = rest.substr(0, rest.find('\n'));
    cursor_.take(std::ssize(text) + 1, kWhat);
    return text;
  }

  void push(Pickled object) { stack_.push_back(&objects_.emplace_back(std::move(object))); }

  void push_decimal(std::string_view digits) {
    int64_t number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (error != std::errc() || end != digits.data() + digits.size()) refuse("an integer is malformed");
    push({Kind::kInteger, number});
  }

  void push_long(std::string bytes) {
    if (bytes.size() > sizeof(int64_t)) return push({.kind = Kind::kLongInteger, .text = std::move(bytes)});
    int64_t number = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&number, bytes.data(), bytes.size());
    push({Kind::kInteger, number});
  }

  void push_global(std::string_view module, std::string_view name) {
    if (module.size() + name.size() > kLongestGlobal) refuse("a global's name is too long");
    push({.kind = Kind::kGlobal, .text = fmt::format("{}.{}", module, name)});
  }

  /// Python keeps what lies below a mark out of reach.
  void need(size_t count) const {
    if (stack_.size() < count + (marks_.empty() ? 0 : marks_.back())) refuse("its stack has too few objects");
  }

  Pickled& top(std::optional<Kind> kind = {}) const {
    need(1);
    if (kind && stack_.back()->kind != *kind) refuse("an opcode is given the wrong kind of object");
    return *stack_.back();
  }

  Pickled* pop(std::optional<Kind> kind = {}) {
    Pickled* object = &top(kind);
    stack_.pop_back();
    return object;
  }

  std::vector<Pickled*> pop_last(size_t count) {
    need(count);
    std::vector<Pickled*> last(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return last;
  }

  std::vector<Pickled*> pop_to_mark() {
    if (marks_.empty()) refuse("a mark is missing");
    std::vector<Pickled*> last = pop_last(stack_.size() - marks_.back());
    marks_.pop_back();
    return last;
  }

  void extend(Kind kind, const std::vector<Pickled*>& items) {
    if (kind == Kind::kDict && items.size() % 2 != 0) refuse("a key has no value");
    Pickled& container = top().kind == Kind::kCall ? top() : top(kind);
    container.items.insert(container.items.end(), items.begin(), items.end());
  }

  void remember(size_t key) { memo_[key] = &top(); }

  void recall(size_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) refuse("it refers to an object that it has not made");
    stack_.push_back(found->second);
  }

  const Source& source_;
  Cursor& cursor_;
  std::deque<Pickled>& objects_;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::map<size_t, Pickled*> memo_;  // the file chooses the keys, and could make those of a hash table collide
};

}  // namespace

Pickle::Pickle(const Source& source, Cursor& cursor) : root_(Machine(source, cursor, objects_).run()) {}

}  // namespace gradine::internal
