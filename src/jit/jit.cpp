#include "gradine/jit.h"

#include "gradine/context.h"
#include "ir/text.h"
#include "jit/recording.h"
#include "support/fork_safe_mutex.h"
#include "support/lru_cache.h"
#include "symbolic/simplify.h"
#include "tensor/handle.h"
#include "tensor/shard.h"

namespace gradine::internal {
namespace {

constexpr int64_t kMostSignatures = 256;
constexpr size_t kMostRecordings = 8;

/// Everything about a call that a recording depends on, apart from captured tensors.
std::string signature_of(const Jit::Values& arguments) {
  std::string text;
  const auto add = [&](auto... fields) { (text.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...); };
  Replacements numbered;
  for (const Node& variable : variables_in(arguments)) {
    const Symbol symbol{static_cast<int>(numbered.size()), variable.bounds()};
    numbered.emplace_back(variable, Node::make(Op::kArgument, DType::kInt64, {}, {}, symbol));
  }
  const auto add_sizes = [&](const std::vector<Dim>& sizes) {
    add(sizes.size());
    for (const Dim& size : sizes) {
      add(size.is_symbolic(), size.is_symbolic() ? 0 : size.value());
      if (size.is_symbolic()) text += to_text(Nodes{substitute(expression_of(size), numbered)});
    }
  };
  add_sizes(arguments.dims);
  add(arguments.tensors.size());
  for (const Tensor& tensor : arguments.tensors) {
    add_sizes(tensor.shape());
    add(tensor.dtype(), reinterpret_cast<uintptr_t>(cell_of(tensor)->device()), tensor.requires_grad());
    const Device* device = cell_of(tensor)->device();
    if (device != nullptr && !device->members().empty()) add(placement_on(device, value_of(tensor)).bits());
  }
  const Settings& now = settings();
  add(now.training, now.int_dot, now.default_float, now.sum_dtype.value_or(DType::kBool), now.device.size());
  return text + now.device + plan_settings() + arguments.rest;
}

}  // namespace

bool is_capturing() { return Capture::active_id() != 0; }

struct Jit::State {
  using Recordings = std::vector<std::shared_ptr<const Recording>>;

  explicit State(FirstCall first) : first(first) {}

  FirstCall first;
  LruCache<Recordings> by_signature{kMostSignatures};

  /// Nothing for a call that is to run plainly, because it is the first with its signature.
  std::optional<Recordings> recall(const std::string& signature) {
    const std::lock_guard lock(global_mutex(Lock::kPlans));
    if (const Recordings* found = by_signature.find(signature)) return *found;
    by_signature.put(signature, {});
    return first == FirstCall::kPlain ? std::nullopt : std::optional(Recordings());
  }

  void keep(const std::string& signature, Recordings recordings) {
    if (recordings.size() > kMostRecordings) recordings.erase(recordings.begin());
    const std::lock_guard lock(global_mutex(Lock::kPlans));
    by_signature.put(signature, std::move(recordings));
  }
};

Jit::Jit(FirstCall first) : state_(std::make_shared<State>(first)) {}

Jit::Values Jit::call(const Values& arguments, const std::function<Values(const Values&)>& body) const {
  if (Capture::active_id() != 0 || !settings().jit) return body(arguments);
  const std::string signature = signature_of(arguments);
  std::optional<State::Recordings> recordings = state_->recall(signature);
  // The first call may set things up, such as a cache that it makes only once, so it is not the one to repeat.
  if (!recordings) return body(arguments);

  for (const auto& recording : *recordings) {
    const Recording::Fit fit = recording->fits(arguments);
    if (fit != Recording::Fit::kOtherState)
      return fit == Recording::Fit::kYes ? recording->replay(arguments) : body(arguments);
  }
  const auto recording = recordings->emplace_back(std::make_shared<const Recording>(arguments, body));
  state_->keep(signature, std::move(*recordings));
  return recording->fits(arguments) == Recording::Fit::kYes ? recording->replay(arguments) : body(arguments);
}

void Jit::reset() const {
  const std::lock_guard lock(global_mutex(Lock::kPlans));
  state_->by_signature = LruCache<State::Recordings>(kMostSignatures);
}

}  // namespace gradine::internal
