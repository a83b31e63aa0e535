// Python values as the C++ API's arguments, and its results as Python values.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "bindings/tensor_object.h"
#include "gradine/error.h"

namespace gradine::bindings {

/// An argument of the wrong type. Whoever knows the function's name adds it to the message.
class WrongType : public TypeError {
 public:
  using TypeError::TypeError;
};

/// Likewise for an argument of the wrong value.
class WrongValue : public ValueError {
 public:
  using ValueError::ValueError;
};

[[noreturn]] void refuse(nb::handle given, std::string_view expected);

/// The items of a sequence, which must number `count` if that is given.
nb::tuple items_of(nb::handle sequence, std::optional<size_t> count = {});

/// Takes the `gradine.DType` objects, in the order of the enum.
void set_dtype_objects(nb::handle objects);

/// While this lives, lists and arrays become tensors on the device of `subject`, if that is a tensor.
class Beside {
 public:
  explicit Beside(nb::handle subject);
  Beside(const Beside&) = delete;
  Beside& operator=(const Beside&) = delete;
  ~Beside();

 private:
  nb::handle previous_;
};

/// Selects an overload of `parse`.
template <class T>
struct As {};

template <class T>
T from_python(nb::handle value) {
  return parse(value, As<T>{});
}

inline nb::handle parse(nb::handle value, As<nb::handle>) { return value; }
bool parse(nb::handle value, As<bool>);
int parse(nb::handle value, As<int>);
int64_t parse(nb::handle value, As<int64_t>);
/// Wraps, so that any integer will do as a seed.
uint64_t parse(nb::handle value, As<uint64_t>);
double parse(nb::handle value, As<double>);
/// None is the empty string, which is how the default device is named.
std::string parse(nb::handle value, As<std::string>);
/// Valid for as long as `value` lives.
std::string_view parse(nb::handle value, As<std::string_view>);
DType parse(nb::handle value, As<DType>);
Scalar parse(nb::handle value, As<Scalar>);
Dim parse(nb::handle value, As<Dim>);
/// A single size is a shape of one axis.
Shape parse(nb::handle value, As<Shape>);
Tensor parse(nb::handle value, As<Tensor>);
Operand parse(nb::handle value, As<Operand>);
Axes parse(nb::handle value, As<Axes>);
Ints parse(nb::handle value, As<Ints>);
/// What stands between the brackets of `x[...]`.
std::vector<Index> parse(nb::handle value, As<std::vector<Index>>);

PadMode parse(nb::handle value, As<PadMode>);
Rounding parse(nb::handle value, As<Rounding>);
Gelu parse(nb::handle value, As<Gelu>);
Interpolation parse(nb::handle value, As<Interpolation>);
Indexing parse(nb::handle value, As<Indexing>);
Hash parse(nb::handle value, As<Hash>);
Reduction parse(nb::handle value, As<Reduction>);
Combine parse(nb::handle value, As<Combine>);

// Options come as a tuple of their fields, in order.
ConvOptions parse(nb::handle value, As<ConvOptions>);
PoolOptions parse(nb::handle value, As<PoolOptions>);
AttentionOptions parse(nb::handle value, As<AttentionOptions>);
LossOptions parse(nb::handle value, As<LossOptions>);

template <class... Fields>
void parse_fields(nb::handle value, Fields&... fields) {
  const nb::tuple items = items_of(value, sizeof...(fields));
  size_t position = 0;
  ((fields = from_python<Fields>(items[position++])), ...);
}

template <class T>
std::optional<T> parse(nb::handle value, As<std::optional<T>>) {
  if (value.is_none()) return std::nullopt;
  return from_python<T>(value);
}

template <class T>
std::vector<T> parse(nb::handle value, As<std::vector<T>>) {
  const nb::tuple items = items_of(value);
  std::vector<T> result;
  result.reserve(items.size());
  for (const nb::handle item : items) result.push_back(from_python<T>(item));
  return result;
}

template <class First, class Second>
std::pair<First, Second> parse(nb::handle value, As<std::pair<First, Second>>) {
  const nb::tuple items = items_of(value, 2);
  return {from_python<First>(items[0]), from_python<Second>(items[1])};
}

inline nb::object to_python(nb::object value) { return value; }
template <class T>
  requires std::is_arithmetic_v<T>
nb::object to_python(T value) {
  return nb::cast(value);
}
nb::object to_python(std::string_view text);
nb::object to_python(DType dtype);
nb::object to_python(const Scalar& number);
/// An int unless it is symbolic.
nb::object to_python(const Dim& size);
/// A tuple, where other vectors give lists.
nb::object to_python(const Shape& shape);

template <class T>
nb::object to_python(const std::optional<T>& value) {
  return value ? to_python(*value) : nb::none();
}

template <class First, class Second>
nb::object to_python(const std::pair<First, Second>& pair) {
  return nb::make_tuple(to_python(pair.first), to_python(pair.second));
}

template <class T>
nb::object to_python(const std::vector<T>& values) {
  nb::list list;
  for (const T& value : values) list.append(to_python(value));
  return list;
}

template <class... Items>
nb::object to_python(const std::tuple<Items...>& tuple) {
  return std::apply([](const Items&... items) -> nb::object { return nb::make_tuple(to_python(items)...); }, tuple);
}

}  // namespace gradine::bindings
