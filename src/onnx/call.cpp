#include "onnx/call.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "io/display.h"
#include "onnx/frame.h"
#include "support/fail.h"

namespace gradine::internal::onnx {
namespace {

template <class Kind>
const Kind& attribute_as(const Attribute* found, std::string_view name, std::string_view kind) {
  require(found != nullptr, "the attribute {} is missing", name);
  require(std::holds_alternative<Kind>(*found), "the attribute {} must be {}", name, kind);
  return std::get<Kind>(*found);
}

template <class Item>
std::vector<Item> list_of(const Attribute* found, std::string_view name, std::string_view kind) {
  return found == nullptr ? std::vector<Item>() : attribute_as<std::vector<Item>>(found, name, kind);
}

template <class Number>
std::vector<Number> elements_of(const Value& value, Readings& readings) {
  const Known* known = value.known();
  if (known == nullptr || (is_float(known->dtype) && std::is_integral_v<Number>))
    return readings.read<Number>(value.tensor(), value.all_sources());
  std::vector<Number> elements(known->reals.begin(), known->reals.end());
  for (const Dim& element : known->integers) elements.push_back(static_cast<Number>(element.value()));
  return elements;
}

template <class Number>
Number only(const std::vector<Number>& elements) {
  require(elements.size() == 1, "one number is needed, not {}", elements.size());
  return elements[0];
}

}  // namespace

Call::Call(const Operation& operation, int64_t opset, Values inputs, Frame& frame)
    : operation_(operation), opset_(opset), inputs_(std::move(inputs)), frame_(frame) {}

const Value& Call::value(size_t input) const {
  static const Value nothing;
  return input < inputs_.size() ? inputs_[input] : nothing;
}

const Value& Call::required(size_t input) const {
  require(has(input), "input {} is missing", input);
  return inputs_[input];
}

Tensor Call::operator[](size_t input) const { return required(input).tensor(); }

std::optional<Tensor> Call::optional(size_t input) const {
  return has(input) ? std::optional((*this)[input]) : std::nullopt;
}

std::vector<Tensor> Call::tensors(size_t first) const {
  std::vector<Tensor> all;
  for (size_t input = first; input < inputs_.size(); ++input) all.push_back((*this)[input]);
  return all;
}

Shape Call::sizes(size_t input) const {
  const Known* known = required(input).known();
  if (known != nullptr && !is_float(known->dtype)) return known->integers;
  const std::vector<int64_t> elements = integers(input);
  return {elements.begin(), elements.end()};
}

std::vector<int64_t> Call::integers(size_t input) const {
  return elements_of<int64_t>(required(input), frame_.readings());
}
std::vector<double> Call::reals(size_t input) const { return elements_of<double>(required(input), frame_.readings()); }
int64_t Call::integer(size_t input) const { return only(integers(input)); }
double Call::real(size_t input) const { return only(reals(input)); }
int64_t Call::integer(const Value& result) const { return only(elements_of<int64_t>(result, frame_.readings())); }

std::optional<double> Call::known_real(size_t input) const {
  const Known* known = value(input).known();
  if (known == nullptr || known->reals.size() + known->integers.size() != 1 || value(input).all_sources() != 0)
    return std::nullopt;
  return real(input);
}

Value Call::depending_on_inputs(const Tensor& computed) const {
  Value value = computed;
  for (const Value& input : inputs_) value.sources |= input.all_sources();
  return value;
}

std::vector<int64_t> Call::integers(const Tensor& computed) const {
  return elements_of<int64_t>(depending_on_inputs(computed), frame_.readings());
}

std::vector<double> Call::reals(const Tensor& computed) const {
  return elements_of<double>(depending_on_inputs(computed), frame_.readings());
}

const Attribute* Call::find(std::string_view attribute) const {
  const auto found = operation_.attributes.find(attribute);
  if (found == operation_.attributes.end()) return nullptr;
  const auto* reference = std::get_if<Reference>(&found->second);
  return reference != nullptr ? frame_.resolve(*reference) : &found->second;
}

int64_t Call::integer(std::string_view attribute, std::optional<int64_t> fallback) const {
  return fallback && !has(attribute) ? *fallback : attribute_as<int64_t>(find(attribute), attribute, "an integer");
}

double Call::real(std::string_view attribute, std::optional<double> fallback) const {
  return fallback && !has(attribute) ? *fallback : attribute_as<double>(find(attribute), attribute, "a float");
}

std::string Call::text(std::string_view attribute, std::optional<std::string> fallback) const {
  if (fallback && !has(attribute)) return std::move(*fallback);
  return attribute_as<std::string>(find(attribute), attribute, "a string");
}

std::vector<int64_t> Call::integers(std::string_view attribute) const {
  return list_of<int64_t>(find(attribute), attribute, "a list of integers");
}

std::vector<double> Call::reals(std::string_view attribute) const {
  return list_of<double>(find(attribute), attribute, "a list of floats");
}

std::vector<std::string> Call::texts(std::string_view attribute) const {
  return list_of<std::string>(find(attribute), attribute, "a list of strings");
}

const Value& Call::constant(std::string_view attribute) const {
  const auto& stored = attribute_as<Stored>(find(attribute), attribute, "a tensor");
  require(stored.tensor.has_value(), "tensors of {} are not supported", name(stored.element));
  return frame_.program().value_of(stored);
}

const Graph& Call::graph(std::string_view attribute) const {
  return *attribute_as<std::shared_ptr<const Graph>>(find(attribute), attribute, "a graph");
}

size_t Call::choice(std::string_view attribute, std::initializer_list<std::string_view> choices) const {
  const std::string given = text(attribute, std::string(*choices.begin()));
  const auto* found = std::ranges::find(choices, given);
  require(found != choices.end(), "{} is {}, and must be one of {}", attribute, quoted(given),
          fmt::join(choices, ", "));
  return found - choices.begin();
}

DType Call::dtype(std::string_view attribute, std::optional<DType> fallback) const {
  if (fallback && integer(attribute, 0) == 0) return *fallback;
  const Element element = element_numbered(integer(attribute));
  const std::optional<DType> dtype = exact_dtype(element);
  if (!dtype) fail<ValueError>("{} is {}, which is not supported", attribute, name(element));
  return *dtype;
}

int Call::axis(std::string_view attribute, int rank, std::optional<int64_t> fallback) const {
  return checked_axis(integer(attribute, fallback), rank);
}

Values Call::run(const Graph& graph, Values inputs) const { return frame_.run_inner(graph, std::move(inputs)); }

int checked_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail<IndexError>("axis {} is out of range for a tensor with {} axes", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> checked_axes(const std::vector<int64_t>& axes, int rank) {
  std::vector<int> checked;
  for (const int64_t given : axes) {
    const int axis = checked_axis(given, rank);
    require(std::ranges::count(checked, axis) == 0, "axis {} appears twice in ({})", axis, fmt::join(axes, ", "));
    checked.push_back(axis);
  }
  return checked;
}

}  // namespace gradine::internal::onnx
