#include "runtime/test_bed.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "ir/evaluate.h"
#include "ir/walk.h"
#include "kernel/access.h"
#include "support/arithmetic.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

/// A prime, so that no stride meets the same values again and again.
constexpr int64_t kPeriod = 65521;
/// In elements, beyond the buffer's own size.
constexpr int64_t kWidestMargin = 1 << 22;
/// A masked load is many times slower where its unused lanes lie in a page that was never touched. A plan's buffers
/// mostly have neighbours, so these get some: elements for padding that is masked, and bytes for short last tiles.
constexpr int64_t kMaskedMargin = 1 << 18;
constexpr int64_t kTailBytes = 1024;

/// The elements that each buffer's accesses might touch. Fusion keeps them inside it, but only for arguments and
/// indices that the program could really have had.
NodeMap<Bounds> reaches(const Pipeline& pipeline) {
  const Nodes roots = pipeline.roots();
  const bool has_arguments = !find_all(roots, Op::kArgument).empty();
  NodeMap<Bounds> all;
  for (const Node& access : accesses_of(roots)) {
    Bounds& reach = all.try_emplace(access[0], Bounds{0, elements(access[0]) - 1}).first->second;
    Bounds index = access[1].bounds();
    if (!has_arguments && find_all(access[1], Op::kLoad).empty())
      index = {std::max(index.min, -kMaskedMargin), std::min(index.max, elements(access[0]) + kMaskedMargin)};
    reach = {std::min(reach.min, index.min), std::max(reach.max, index.max)};
  }
  return all;
}

/// A value for an argument, `part` of the way through its bounds if it has any.
Value argument_value(const Node& argument, double part) {
  const DType dtype = argument.dtype();
  if (is_float(dtype)) return to_value(0.5, dtype);
  const auto [min, max] = argument.bounds();
  if (argument.bounds() == bounds_of(dtype) || !argument.bounds().within(-(int64_t{1} << 50), int64_t{1} << 50))
    return {std::clamp<int64_t>(1, min, max)};
  return {min + std::llround(part * static_cast<double>(max - min))};
}

/// First the arguments that give the most work, and then some that leave tiles short.
std::vector<std::vector<uint64_t>> argument_cases(const Pipeline& pipeline) {
  const Nodes arguments = find_all(pipeline.roots(), Op::kArgument);
  const auto points = [&](double part) {
    Replacements values;
    for (const Node& each : arguments) values.emplace_back(each, constant(argument_value(each, part), each.dtype()));
    double count = 1;
    for (const Kernel& stage : pipeline.stages) {
      for (const Axis& axis : stage.axes)
        count *= static_cast<double>(std::max<int64_t>(substitute(axis.size, values).bounds().max, 0));
    }
    return count;
  };
  std::vector<std::vector<uint64_t>> cases;
  for (const double part : {points(1) >= points(0) ? 1.0 : 0.0, 0.37}) {
    std::vector<uint64_t> words(arguments.size());
    for (const Node& each : arguments)
      words.at(each.as<Symbol>().id) = encode(argument_value(each, part), each.dtype());
    if (cases.empty() || cases[0] != words) cases.push_back(words);
  }
  return cases;
}

/// A few roundings of the narrowest float that is computed.
double tolerance_of(const Pipeline& pipeline) {
  int narrowest = 8;
  for (const Node& node : topological_order(pipeline.roots())) {
    const bool rounds = node.is(Op::kStore) || node.is(Op::kCast) || node.is(Op::kAccumulator);
    if (rounds && is_float(node.dtype())) narrowest = std::min(narrowest, itemsize(node.dtype()));
  }
  return narrowest == 8 ? 1e-10 : (narrowest == 4 ? 1e-4 : 1e-2);
}

double float_at(const Buffer& memory, DType dtype, int64_t offset) {
  if (dtype == DType::kFloat32) return *reinterpret_cast<const float*>(memory.data() + offset);
  uint64_t bits = 0;
  std::memcpy(&bits, memory.data() + offset, itemsize(dtype));
  return decode(bits, dtype).real();
}

struct Summary {
  double typical = 0;  // the mean size of those that are finite
  int64_t not_finite = 0;
};

Summary summarize(const Buffer& memory, DType dtype) {
  Summary summary;
  const int64_t step = itemsize(dtype);
  const double weight = static_cast<double>(step) / static_cast<double>(memory.bytes());
  for (int64_t offset = 0; offset < memory.bytes(); offset += step) {
    const double value = float_at(memory, dtype, offset);
    summary.typical += std::isfinite(value) ? std::abs(value) * weight : 0;
    summary.not_finite += std::isfinite(value) ? 0 : 1;
  }
  return summary;
}

bool are_close(const Buffer& found, const Buffer& expected, DType dtype, double tolerance) {
  if (std::memcmp(found.data(), expected.data(), expected.bytes()) == 0) return true;
  if (!is_float(dtype)) return false;
  const double typical = summarize(expected, dtype).typical;
  for (int64_t offset = 0, step = itemsize(dtype); offset < expected.bytes(); offset += step) {
    const double a = float_at(found, dtype, offset);
    const double b = float_at(expected, dtype, offset);
    const bool close = std::isfinite(b) ? std::abs(a - b) <= tolerance * (std::abs(b) + typical)
                                        : a == b || (std::isnan(a) && std::isnan(b));
    if (!close) return false;
  }
  return true;
}

}  // namespace

bool TestBed::can_run(const Pipeline& pipeline) {
  return std::ranges::all_of(reaches(pipeline), [](const auto& entry) {
    const int64_t size = elements(entry.first);
    return entry.second.within(-size - kWidestMargin, 2 * size + kWidestMargin);
  });
}

TestBed::TestBed(const Pipeline& pipeline, CompiledKernel reference, const Device& device)
    : device_(device), cases_(argument_cases(pipeline)), tolerance_(tolerance_of(pipeline)) {
  device.finish_compiling();
  allocate(pipeline);
  reference_.kernel = std::move(reference);
  // Sums of both signs stay small, so that nothing after them saturates. But roots and logarithms need positive data.
  if (const int64_t spoilt = seed(true); spoilt > 0 && seed(false) > spoilt) seed(true);
}

void TestBed::allocate(const Pipeline& pipeline) {
  const NodeMap<Bounds> all = reaches(pipeline);
  const int64_t alignment = std::max(kBufferAlignment, device_.target().bindings.alignment);
  operands_.resize(all.size());
  for (const auto& [buffer, reach] : all) {
    Operand& operand = operands_.at(id_of(buffer));
    operand.dtype = buffer.dtype();
    operand.start = round_up(-reach.min * itemsize(operand.dtype), alignment);
    operand.memory = std::make_shared<Buffer>(operand.start + (reach.max + 1) * itemsize(operand.dtype) + kTailBytes,
                                              device_.queue());
  }
  for (const Node& access : accesses_of(pipeline.roots())) {
    Operand& operand = operands_[id_of(access[0])];
    (access.is(Op::kLoad) ? operand.read : operand.written) = true;
    // An index that is loaded is clamped before it is used, and the clamp tells its range.
    for (const Node& node : topological_order(access[1])) {
      if (!node.is(Op::kMin) && !node.is(Op::kMax)) continue;
      for (const Node& read : node.bounds().within(0, INT32_MAX) ? find_all(node, Op::kLoad) : Nodes{}) {
        if (is_global(read[0])) operands_[id_of(read[0])].index_limit = extent_of(node);
      }
    }
  }
}

void TestBed::Operand::fill() const {
  const std::shared_ptr<Buffer> on_host =
      memory->queue() == nullptr ? memory : std::make_shared<Buffer>(memory->bytes());
  for (int64_t offset = 0; offset < memory->bytes(); offset += std::ssize(pattern))
    on_host->write(std::span(pattern).first(std::min(std::ssize(pattern), memory->bytes() - offset)), offset);
  if (on_host != memory) memory->copy_from(*on_host, memory->bytes());
}

int64_t TestBed::seed(bool with_negatives) {
  std::mt19937 random(0);
  for (Operand& operand : operands_) {
    const int size = itemsize(operand.dtype);
    operand.pattern.resize(std::min(kPeriod * size, operand.memory->bytes()));
    for (int64_t i = 0; i * size < std::ssize(operand.pattern); ++i) {
      Value value{static_cast<int64_t>(1 + random() % 8)};
      if (is_float(operand.dtype)) {  // sixteenths, whose sums and products are exact in any order
        const double sign = with_negatives && random() % 2 == 0 ? -1 : 1;
        value = to_value(sign * static_cast<double>(value.bits) / 16, operand.dtype);
      } else if (operand.dtype == DType::kBool) {
        value.bits %= 2;
      } else if (operand.index_limit > 0) {  // all different while they can be, as a scatter may require
        value = convert({i * kPeriod % operand.index_limit}, DType::kInt64, operand.dtype);
      }
      const uint64_t bits = encode(value, operand.dtype);
      std::memcpy(&operand.pattern[i * size], &bits, size);
    }
    operand.fill();
  }
  reference_ = enter(std::move(reference_.kernel));
  expected_.clear();
  int64_t not_finite = 0;
  for (const Arguments& arguments : cases_) {
    run_afresh(reference_, arguments);
    for (const Operand& operand : operands_) {
      if (!operand.written) continue;
      expected_.push_back(operand.memory->copy_to(nullptr));
      if (is_float(operand.dtype)) not_finite += summarize(*expected_.back(), operand.dtype).not_finite;
    }
  }
  return not_finite;
}

TestBed::Entrant TestBed::enter(CompiledKernel kernel) const {
  Entrant entrant{std::move(kernel), {}, {}};
  for (const Operand& operand : operands_) entrant.addresses.push_back(operand.memory->address(operand.start));
  for (const Node& temporary : entrant.kernel.temporaries) {
    const Buffer& memory =
        *entrant.temporaries.emplace_back(std::make_unique<Buffer>(size_in_bytes(temporary), device_.queue()));
    memory.write(std::vector<std::byte>(memory.bytes()));  // what is left there might be denormal, and so slow
    entrant.addresses.push_back(memory.address());
  }
  launch(entrant, cases_[0], true);
  return entrant;
}

void TestBed::launch(const Entrant& entrant, const Arguments& arguments, bool hoisted) const {
  const Queue::Guard guard = device_.queue() != nullptr ? device_.queue()->lock() : Queue::Guard();
  for (const CompiledKernel::Launch& each : entrant.kernel.launches) {
    if (each.hoisted.has_value() == hoisted) each.program->launch(entrant.addresses.data(), arguments.data());
  }
}

void TestBed::run_afresh(const Entrant& entrant, const Arguments& arguments) const {
  for (const Operand& operand : operands_) {
    if (operand.written) operand.fill();
  }
  launch(entrant, arguments, false);
}

double TestBed::time(const Entrant& entrant) const {
  for (const Operand& operand : operands_) {  // what is updated in place would drift towards denormals or infinity
    if (operand.written && operand.read) operand.fill();
  }
  return time_on(device_, [&] { launch(entrant, cases_[0], false); });
}

bool TestBed::agrees(const Entrant& entrant) const {
  auto expected = expected_.begin();
  for (const Arguments& arguments : cases_) {
    run_afresh(entrant, arguments);
    for (const Operand& operand : operands_) {
      if (operand.written && !are_close(*placed(operand.memory, nullptr), **expected++, operand.dtype, tolerance_))
        return false;
    }
  }
  return true;
}

}  // namespace gradine::internal
