// Replays a function's kernels without building its graph again.
//
// For each signature the first call runs the function as it is, the second captures it, and later ones replay the
// capture. A replay gives what the function would, apart from host side effects and captured values that are not
// tensors.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "gradine/tensor.h"

namespace gradine {

/// What the first call with each signature does. Capturing it at once saves compiling, and gives every call the same
/// bits, as a resumed run needs. It suits a function that sets nothing up when it is first called.
enum class FirstCall : uint8_t { kPlain, kCaptured };

namespace internal {

/// Whether this thread is capturing a jitted function, whose effects on the host will not be replayed.
bool is_capturing();

/// The untyped core of `jit`. Copies share their captures.
class Jit {
 public:
  /// Arguments or results, flattened.
  struct Values {
    std::vector<Tensor> tensors;
    std::vector<Dim> dims;
    /// Everything else, as text. In arguments it is part of the signature; in results a replay repeats it.
    std::string rest;
  };

  Jit() : Jit(FirstCall::kPlain) {}
  explicit Jit(FirstCall first);
  /// `body` is given stand-ins for the arguments, and must use those.
  Values call(const Values& arguments, const std::function<Values(const Values&)>& body) const;
  /// Forgets every capture.
  void reset() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

template <class T>
void flatten(const T& value, Jit::Values& into) {
  if constexpr (std::is_same_v<T, Tensor>) {
    into.tensors.push_back(value);
  } else if constexpr (std::is_same_v<T, Dim>) {
    into.dims.push_back(value);
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    into.rest.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (TupleLike<T>) {
    std::apply([&](const auto&... items) { (flatten(items, into), ...); }, value);
  } else {
    flatten(value.size(), into);
    for (const auto& item : value) flatten(item, into);
  }
}

/// Reads back what `flatten` wrote.
struct Unflattener {
  const Jit::Values& from;
  size_t tensors = 0;
  size_t dims = 0;
  size_t bytes = 0;

  template <class T>
  T next() {
    if constexpr (std::is_same_v<T, Tensor>) {
      return from.tensors[tensors++];
    } else if constexpr (std::is_same_v<T, Dim>) {
      return from.dims[dims++];
    } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      T value{};
      bytes += from.rest.copy(reinterpret_cast<char*>(&value), sizeof value, bytes);
      return value;
    } else if constexpr (TupleLike<T>) {
      return [&]<size_t... I>(std::index_sequence<I...>) {
        return T{next<std::remove_const_t<std::tuple_element_t<I, T>>>()...};
      }(std::make_index_sequence<std::tuple_size_v<T>>());
    } else {
      T items;
      for (auto count = next<size_t>(); count > 0; --count) items.insert(items.end(), next<typename T::value_type>());
      return items;
    }
  }
};

/// `function` as one from flattened arguments to flattened results. It refers to `function`.
template <class... Arguments, class Function>
auto flat_function(Function& function) {
  return [&function](const Jit::Values& stand_ins) {
    const auto given = Unflattener{stand_ins}.next<std::tuple<Arguments...>>();
    Jit::Values returned;
    if constexpr (std::is_void_v<decltype(std::apply(function, given))>) {
      std::apply(function, given);
    } else {
      flatten(std::apply(function, given), returned);
    }
    return returned;
  };
}

}  // namespace internal

/// Wraps `function`. It may take and return tensors, sizes, numbers, strings, and tuples or containers of them.
template <class Function>
auto jit(Function function, FirstCall first = FirstCall::kPlain) {
  return [function = std::make_shared<Function>(std::move(function)),
          core = internal::Jit(first)]<class... Arguments>(const Arguments&... arguments) {
    using Result = std::remove_cvref_t<std::invoke_result_t<Function&, const Arguments&...>>;
    internal::Jit::Values flat;
    (internal::flatten(arguments, flat), ...);
    const internal::Jit::Values results = core.call(flat, internal::flat_function<Arguments...>(*function));
    if constexpr (!std::is_void_v<Result>) return internal::Unflattener{results}.next<Result>();
  };
}

}  // namespace gradine
