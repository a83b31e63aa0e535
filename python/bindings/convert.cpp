#include "bindings/convert.h"

#include <algorithm>
#include <array>
#include <utility>

#include "support/fail.h"

namespace gradine::bindings {
namespace {

using internal::fail;

std::array<nb::handle, static_cast<size_t>(DType::kFloat64) + 1> dtype_objects;
thread_local nb::handle current_subject;

bool is_list_or_tuple(nb::handle value) { return PyTuple_Check(value.ptr()) || PyList_Check(value.ptr()); }

/// Whether it is a NumPy array or scalar, or acts as one. Asking in this way does not import NumPy.
bool is_array(nb::handle value) { return nb::hasattr(value, "__array_interface__"); }

bool has_axes(nb::handle array) { return nb::tuple(array.attr("shape")).size() != 0; }

/// Whether it stands for several integers, where one would also do.
bool is_several(nb::handle value) {
  if (PyLong_Check(value.ptr())) return false;
  return is_list_or_tuple(value) || PyRange_Check(value.ptr()) || (is_array(value) && has_axes(value));
}

nb::object as_python_int(nb::handle value) {
  if (PyIndex_Check(value.ptr()) == 0) refuse(value, "an integer");
  nb::object integer = nb::steal(PyNumber_Index(value.ptr()));
  if (!integer.is_valid()) throw nb::python_error();
  return integer;
}

std::optional<Scalar> as_number(nb::handle value) {
  if (PyFloat_Check(value.ptr())) return PyFloat_AS_DOUBLE(value.ptr());
  if (PyBool_Check(value.ptr())) return value.ptr() == Py_True;
  if (PyLong_Check(value.ptr())) {
    if (int64_t integer = 0; nb::try_cast(value, integer)) return integer;
    if (uint64_t integer = 0; nb::try_cast(value, integer)) return integer;
    fail<WrongValue>("{} does not fit in 64 bits", nb::repr(value).c_str());
  }
  if (is_array(value) && !has_axes(value)) {
    const nb::object item = value.attr("item")();
    if (PyLong_Check(item.ptr()) || PyFloat_Check(item.ptr())) return as_number(item);
  }
  return std::nullopt;
}

Tensor new_tensor(nb::handle data) {
  const Tensor* subject = current_subject ? held_tensor(current_subject) : nullptr;
  return from_python<Tensor>(
      tensor_class()(data, subject != nullptr ? to_python(subject->empty_like().device()) : nb::none()));
}

std::optional<Dim> parse_slice_bound(nb::handle value) {
  if (value.is_none()) return std::nullopt;
  if (nb::isinstance<Dim>(value)) return nb::cast<Dim>(value);
  // A bound may be any integer. This one lies beyond every axis, and sums of two such do not overflow.
  constexpr int64_t kFar = int64_t{1} << 61;
  return std::clamp<int64_t>(PyNumber_AsSsize_t(as_python_int(value).ptr(), nullptr), -kFar, kFar);
}

Index parse_index(nb::handle value) {
  if (PyLong_CheckExact(value.ptr())) return from_python<int64_t>(value);
  if (PySlice_Check(value.ptr())) {
    const auto* slice = reinterpret_cast<PySliceObject*>(value.ptr());
    return Slice{parse_slice_bound(slice->start), parse_slice_bound(slice->stop),
                 parse_slice_bound(slice->step).value_or(1).value()};
  }
  if (value.is_none()) return kNewAxis;
  if (value.ptr() == Py_Ellipsis) return kEllipsis;
  if (const Tensor* tensor = held_tensor(value)) return *tensor;
  if (nb::isinstance<Dim>(value)) return nb::cast<Dim>(value);
  if (is_several(value)) {
    const Tensor positions = new_tensor(value);
    return positions.numel() == 0 && positions.is_floating_point() ? positions.cast(DType::kInt32) : positions;
  }
  const std::optional<Scalar> number = as_number(value);
  if (number && number->dtype() == DType::kBool) return new_tensor(value);
  if (PyIndex_Check(value.ptr()) != 0) return from_python<int64_t>(value);
  fail<IndexError>("an index must be an integer, a slice, None, ..., or a tensor or list of integers or bools, not {}",
                   nb::inst_name(value).c_str());
}

template <class Enum>
Enum choose(nb::handle value, std::initializer_list<std::pair<std::string_view, Enum>> choices) {
  std::string names;
  for (const auto& [name, choice] : choices) {
    if (PyUnicode_Check(value.ptr()) && from_python<std::string_view>(value) == name) return choice;
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", name);
  }
  fail<WrongValue>("expected one of {}, not {}", names, nb::repr(value).c_str());
}

}  // namespace

Beside::Beside(nb::handle subject) : previous_(std::exchange(current_subject, subject)) {}

Beside::~Beside() { current_subject = previous_; }

void refuse(nb::handle given, std::string_view expected) {
  fail<WrongType>("expected {}, not {}", expected, given.is_none() ? "None" : nb::inst_name(given).c_str());
}

nb::tuple items_of(nb::handle sequence, std::optional<size_t> count) {
  if (!is_several(sequence)) refuse(sequence, "a tuple or a list");
  nb::tuple items(sequence);
  if (count && items.size() != *count) {
    fail<WrongValue>("expected {} items, not {}", *count, nb::repr(sequence).c_str());
  }
  return items;
}

void set_dtype_objects(nb::handle objects) {
  size_t position = 0;
  for (const nb::handle object : items_of(objects, dtype_objects.size())) dtype_objects[position++] = object.inc_ref();
}

bool parse(nb::handle value, As<bool>) { return static_cast<bool>(nb::bool_(value)); }

int parse(nb::handle value, As<int>) {
  const auto integer = from_python<int64_t>(value);
  if (!std::in_range<int>(integer)) fail<WrongValue>("{} is out of range", integer);
  return static_cast<int>(integer);
}

int64_t parse(nb::handle value, As<int64_t>) {
  int overflow = 0;
  const int64_t integer = PyLong_AsLongLongAndOverflow(as_python_int(value).ptr(), &overflow);
  if (overflow != 0) fail<WrongValue>("{} is out of range", nb::repr(value).c_str());
  return integer;
}

uint64_t parse(nb::handle value, As<uint64_t>) { return PyLong_AsUnsignedLongLongMask(as_python_int(value).ptr()); }

double parse(nb::handle value, As<double>) { return from_python<Scalar>(value).as<double>(); }

std::string parse(nb::handle value, As<std::string>) {
  return value.is_none() ? std::string() : std::string(from_python<std::string_view>(value));
}

std::string_view parse(nb::handle value, As<std::string_view>) {
  if (!PyUnicode_Check(value.ptr())) refuse(value, "a string");
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (text == nullptr) throw nb::python_error();
  return {text, static_cast<size_t>(size)};
}

DType parse(nb::handle value, As<DType>) {
  for (size_t position = 0; position < dtype_objects.size(); ++position) {
    if (value.is(dtype_objects[position])) return static_cast<DType>(position);
  }
  // Types such as `float` and `np.int8` have a `__name__`, and NumPy's dtypes a `name`.
  const nb::object name = nb::getattr(value, value.is_type() ? "__name__" : "name", value);
  if (PyUnicode_Check(name.ptr())) {
    if (const std::optional<DType> dtype = parse_dtype(from_python<std::string_view>(name))) return *dtype;
  }
  fail<WrongType>("{} is not a dtype that tensors can have", nb::repr(value).c_str());
}

Scalar parse(nb::handle value, As<Scalar>) {
  if (const std::optional<Scalar> number = as_number(value)) return *number;
  refuse(value, "a number");
}

Dim parse(nb::handle value, As<Dim>) {
  if (!PyLong_Check(value.ptr()) && nb::isinstance<Dim>(value)) return nb::cast<Dim>(value);
  return from_python<int64_t>(value);
}

Shape parse(nb::handle value, As<Shape>) {
  return is_several(value) ? parse<Dim>(value, As<Shape>{}) : Shape{from_python<Dim>(value)};
}

Tensor parse(nb::handle value, As<Tensor>) {
  if (const Tensor* tensor = held_tensor(value)) return *tensor;
  if (is_array(value)) return new_tensor(value);
  refuse(value, "a Tensor");
}

Operand parse(nb::handle value, As<Operand>) {
  if (const Tensor* tensor = held_tensor(value)) return *tensor;
  if (const std::optional<Scalar> number = as_number(value)) return *number;
  if (nb::isinstance<Dim>(value)) return nb::cast<Dim>(value);
  if (is_array(value) || is_list_or_tuple(value)) return new_tensor(value);
  refuse(value, "a Tensor or a number");
}

Axes parse(nb::handle value, As<Axes>) {
  if (value.is_none()) return {};
  return is_several(value) ? Axes(from_python<std::vector<int>>(value)) : Axes(from_python<int>(value));
}

Ints parse(nb::handle value, As<Ints>) {
  if (value.is_none()) return {};
  return is_several(value) ? Ints(from_python<std::vector<int64_t>>(value)) : Ints(from_python<int64_t>(value));
}

std::vector<Index> parse(nb::handle value, As<std::vector<Index>>) {
  if (!PyTuple_Check(value.ptr())) return {parse_index(value)};
  std::vector<Index> indices;
  for (const nb::handle item : items_of(value)) indices.push_back(parse_index(item));
  return indices;
}

PadMode parse(nb::handle value, As<PadMode>) {
  using enum PadMode;
  return choose<PadMode>(
      value, {{"constant", kConstant}, {"reflect", kReflect}, {"replicate", kReplicate}, {"circular", kCircular}});
}

Rounding parse(nb::handle value, As<Rounding>) {
  using enum Rounding;
  return value.is_none() ? kNone : choose<Rounding>(value, {{"trunc", kTrunc}, {"floor", kFloor}});
}

Gelu parse(nb::handle value, As<Gelu>) { return choose<Gelu>(value, {{"tanh", Gelu::kTanh}, {"none", Gelu::kExact}}); }

Interpolation parse(nb::handle value, As<Interpolation>) {
  using enum Interpolation;
  return choose<Interpolation>(value, {{"linear", kLinear}, {"nearest", kNearest}, {"nearest-exact", kNearestExact}});
}

Indexing parse(nb::handle value, As<Indexing>) {
  return choose<Indexing>(value, {{"ij", Indexing::kIJ}, {"xy", Indexing::kXY}});
}

Hash parse(nb::handle value, As<Hash>) {
  using enum Hash;
  return choose<Hash>(value, {{"sha3_224", kSha3_224}, {"sha3_256", kSha3_256}, {"shake_128", kShake128}});
}

Reduction parse(nb::handle value, As<Reduction>) {
  using enum Reduction;
  return choose<Reduction>(value, {{"mean", kMean}, {"sum", kSum}, {"none", kNone}});
}

Combine parse(nb::handle value, As<Combine>) {
  using enum Combine;
  return choose<Combine>(value, {{"sum", kSum},
                                 {"add", kSum},
                                 {"prod", kProd},
                                 {"multiply", kProd},
                                 {"mean", kMean},
                                 {"amax", kMax},
                                 {"amin", kMin}});
}

ConvOptions parse(nb::handle value, As<ConvOptions>) {
  ConvOptions to;
  parse_fields(value, to.stride, to.padding, to.dilation, to.groups, to.output_padding, to.dtype);
  return to;
}

PoolOptions parse(nb::handle value, As<PoolOptions>) {
  PoolOptions to;
  parse_fields(value, to.stride, to.padding, to.dilation, to.ceil_mode, to.count_include_pad);
  return to;
}

AttentionOptions parse(nb::handle value, As<AttentionOptions>) {
  AttentionOptions to;
  parse_fields(value, to.dropout_p, to.is_causal, to.enable_gqa);
  return to;
}

LossOptions parse(nb::handle value, As<LossOptions>) {
  LossOptions to;
  parse_fields(value, to.reduction, to.label_smoothing, to.ignore_index);
  return to;
}

nb::object to_python(std::string_view text) { return nb::str(text.data(), text.size()); }

nb::object to_python(DType dtype) { return nb::borrow(dtype_objects[static_cast<size_t>(dtype)]); }

nb::object to_python(const Scalar& number) {
  switch (number.dtype()) {
    case DType::kBool: return to_python(number.as<bool>());
    case DType::kInt64: return to_python(number.as<int64_t>());
    case DType::kUInt64: return to_python(number.as<uint64_t>());
    default: return to_python(number.as<double>());
  }
}

nb::object to_python(const Dim& size) {
  return size.is_symbolic() ? nb::cast(size, nb::rv_policy::copy) : to_python(size.value());
}

nb::object to_python(const Shape& shape) { return nb::tuple(to_python<Dim>(shape)); }

}  // namespace gradine::bindings
