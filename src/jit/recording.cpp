#include "jit/recording.h"

#include <algorithm>

#include "gradine/context.h"
#include "sharding/sharded_plan.h"
#include "support/fork_safe_mutex.h"
#include "support/interrupt.h"
#include "symbolic/simplify.h"
#include "tensor/derivatives.h"
#include "tensor/handle.h"
#include "tensor/lineage.h"
#include "tensor/realize.h"
#include "tensor/shard.h"
#include "tensor/snapshot.h"

namespace gradine::internal {
namespace {

/// Moves sizes from the variables of the recorded call to those of this one.
class Rebinding {
 public:
  Rebinding(const Nodes& recorded, const Jit::Values& arguments)
      : Rebinding(recorded, recorded.empty() ? Nodes{} : variables_in(arguments)) {}
  Rebinding(const Nodes& recorded, const Nodes& present) {
    if (recorded.empty()) return;
    Replacements replacements;
    for (size_t i = 0; i < recorded.size(); ++i) replacements.emplace_back(recorded[i], present[i]);
    transform_ = substitution(replacements);
  }

  Dim operator()(const Dim& size) {
    return transform_ && size.is_symbolic() ? dim_of((*transform_)(expression_of(size))) : size;
  }
  Shape operator()(Shape shape) {
    for (Dim& size : shape) size = (*this)(size);
    return shape;
  }

 private:
  std::optional<Transform> transform_;
};

/// `base` seen along a recorded view's path.
Tensor viewed(Tensor base, const Node& path, Rebinding& rebind) {
  for (const Node& step : topological_order(path)) {
    Payload payload = step.payload();
    if (auto* part = std::get_if<Offsets>(&payload)) part->offsets = rebind(part->offsets);
    base = Cell::view(base, step.op(), rebind(step.shape()), std::move(payload));
  }
  return base;
}

/// Variables for a capture that no other is equal to, so that one which the function holds is not taken for an
/// argument.
Nodes private_copies(Nodes variables) {
  for (Node& variable : variables) {
    Binding binding = variable.as<Binding>();
    binding.name += '\'';
    variable = Node::make(Op::kVariable, DType::kInt64, {}, {}, std::move(binding));
  }
  return variables;
}

}  // namespace

Nodes variables_in(const Jit::Values& arguments) {
  Nodes sizes;
  const auto add = [&](const std::vector<Dim>& dims) {
    for (const Dim& size : dims) {
      if (size.is_symbolic()) sizes.push_back(expression_of(size));
    }
  };
  add(arguments.dims);
  for (const Tensor& tensor : arguments.tensors) add(tensor.shape());
  return sizes.empty() ? sizes : find_all(sizes, Op::kVariable);
}

/// Fills a recording in from what a capture saw.
class Recording::Builder {
 public:
  Builder(Recording& recording, Capture& capture) : recording_(recording), capture_(capture) {}

  void describe(const Jit::Values& arguments, const Jit::Values& stand_ins, const Jit::Values& results) {
    for (const Tensor& result : results.tensors) returned_.insert(cell_of(result).get());
    for (const Tensor& result : results.tensors) recording_.results_.push_back(hand_out(cell_of(result)));
    Nodes returned = values_;
    for (size_t i = 0; i < capture_.uses().size(); ++i) {  // handing out may add uses
      const Capture::Use& use = capture_.uses()[i];
      Slot slot{.captured = use.cell,
                .dtype = use.cell->dtype(),
                .device = use.cell->device(),
                .placement = use.before ? placement_on(use.cell->device(), use.before) : Placement(),
                .wants_grad = use.cell->wants_grad(),
                .among_ranks = use.among_ranks};
      if (use.after) slot.after = compute(use.after, use.cell->device());
      slot.after_has_history = use.after && use.after.lazy().tracked && !slot.wants_grad;
      if (slot.after_has_history) returned.push_back(use.after);
      if (use.grad_before) slot.had_grad = *use.grad_before != nullptr;
      slot.differentiated = use.differentiated;
      slot.sets_grad = use.grad_after.has_value();
      if (slot.sets_grad && *use.grad_after) slot.grad_after = hand_out(*use.grad_after);
      recording_.slots_.push_back(std::move(slot));
    }
    for (size_t i = 0; i < stand_ins.tensors.size(); ++i) {
      const Cell& given = *cell_of(arguments.tensors[i]);
      Cell& stand_in = *cell_of(stand_ins.tensors[i]);
      Slot& slot = redirect(stand_in);
      slot.argument = i;
      slot.wants_grad = given.wants_grad();
      if (stand_in.requires_grad != given.requires_grad) slot.sets_requires_grad = stand_in.requires_grad;
    }
    const Nodes reached = topological_order(returned, differentiable_operands);
    const NodeSet feeding(reached.begin(), reached.end());
    for (size_t i = 0; i < recording_.slots_.size(); ++i) {
      const Capture::Use& use = capture_.uses()[i];
      if (use.grad_before && *use.grad_before) redirect(**use.grad_before).grad_of = i;
      recording_.slots_[i].feeds_results = use.before && !use.after && feeding.contains(use.before);
    }
    recording_.result_dims_ = results.dims;
    recording_.result_rest_ = results.rest;
    recording_.assumptions_ = capture_.assumptions();
    recording_.differentiates_ = capture_.differentiates();
  }

  void compile(const Device* chosen) {
    std::unique_lock lock(global_mutex(Lock::kGraph));
    keep_exchanges();
    const Snapshot snapshot(outputs_);
    NodeMap<size_t> slot_of;
    for (size_t i = 0; i < recording_.slots_.size(); ++i) slot_of[capture_.uses()[i].before] = i;
    std::vector<bool> steady;
    for (const size_t position : snapshot.inputs()) {
      const Node& input = snapshot.nodes()[position];
      const auto slot = slot_of.find(input);
      if (slot != slot_of.end()) recording_.slots_[slot->second].input = recording_.constants_.size();
      steady.push_back(slot == slot_of.end() || is_left_alone(slot->second));
      recording_.constants_.push_back({slot == slot_of.end() ? input.lazy().buffer : nullptr});
    }
    for (const auto& [step, state] : capture_.draws()) {
      Draw& draw = recording_.draws_.emplace_back(Draw{step});
      if (!snapshot.contains(state)) continue;
      draw.input = std::ranges::find(snapshot.inputs(), snapshot.position(state)) - snapshot.inputs().begin();
      steady[*draw.input] = false;
    }
    recording_.scalars_ = snapshot.scalars();
    recording_.arguments_ = snapshot.arguments();
    for (const Slot& slot : recording_.slots_) consider(slot.input ? slot.device : nullptr);
    const Device& device = chosen != nullptr ? *chosen : (device_ != nullptr ? *device_ : find_device({}));
    const auto [inputs, outputs, placements] =
        snapshot.intern(outputs_, device, std::vector<bool>(snapshot.scalars().size()), steady);
    lock.unlock();
    recording_.plan_ = make_routine(inputs, outputs, placements, device);
  }

 private:
  /// Other processes count on each of them, whether or not this one uses its result.
  void keep_exchanges() {
    recording_.exchanges_ = !capture_.exchanges().empty();
    if (!recording_.exchanges_) return;
    const Snapshot needed(outputs_);
    for (const auto& [node, device] : capture_.exchanges()) {
      consider(device);
      if (!needed.contains(node)) outputs_.push_back(node);
    }
  }

  /// Whether a slot is a captured tensor that the function neither writes nor makes a gradient for someone to apply.
  bool is_left_alone(size_t position) const {
    const Slot& slot = recording_.slots_[position];
    return slot.captured && !slot.after && !slot.grad_after && !slot.captured->is_view();
  }

  size_t slot_position(Cell& cell) {
    const Capture::Use* use = &capture_.use_of(cell);
    return std::ranges::find_if(capture_.uses(), [&](const Capture::Use& each) { return &each == use; }) -
           capture_.uses().begin();
  }

  Slot& redirect(Cell& stand_in) {
    Slot& slot = recording_.slots_[slot_position(stand_in)];
    slot.captured = nullptr;
    return slot;
  }

  /// A function that uses several devices runs on a set of them if it uses one, or else on one with a queue if any.
  void consider(const Device* device) {
    const auto rank = [](const Device* each) {
      return each == nullptr ? 0 : (each->queue() == nullptr ? 1 : (each->members().empty() ? 2 : 3));
    };
    if (rank(device) > rank(device_)) device_ = device;
  }

  size_t compute(const Node& value, Device* device) {
    consider(device);
    const bool empty = max_numel(value.shape()) == 0;
    recording_.values_.push_back({value.dtype(), value.shape(), empty ? std::nullopt : std::optional(outputs_.size()),
                                  device, placement_on(device, value)});
    if (!empty) outputs_.push_back(value);
    values_.push_back(value);
    return values_.size() - 1;
  }

  size_t hand_out(const std::shared_ptr<Cell>& cell) {
    if (const auto known = handed_.find(cell.get()); known != handed_.end()) return known->second;
    Cell& root = cell->root();
    Handed handed{Handed::Kind::kNew, 0, cell->device()};
    if (Capture::watching(*cell) != nullptr) {
      handed = {Handed::Kind::kSlot, slot_position(*cell)};
    } else if (cell->is_view() && (Capture::watching(root) != nullptr || returned_.contains(&root))) {
      handed = {Handed::Kind::kView, hand_out(root.shared_from_this()), nullptr, cell->path()};
    } else {
      handed.position = compute(cell->value(), cell->device());
      handed.among_ranks = cell->among_ranks;
    }
    recording_.tensors_.push_back(std::move(handed));
    return handed_[cell.get()] = recording_.tensors_.size() - 1;
  }

  Recording& recording_;
  Capture& capture_;
  const Device* device_ = nullptr;
  Nodes values_;
  Nodes outputs_;
  std::unordered_set<const Cell*> returned_;
  std::unordered_map<const Cell*, size_t> handed_;
};

Recording::Recording(const Jit::Values& arguments, const std::function<Jit::Values(const Jit::Values&)>& body,
                     const Device* device)
    : variables_(private_copies(variables_in(arguments))) {
  Rebinding rename(variables_in(arguments), variables_);
  Capture capture;
  Jit::Values stand_ins{arguments.tensors, rename(arguments.dims), arguments.rest};
  for (Tensor& tensor : stand_ins.tensors)
    tensor = Handle::to(capture.stand_in(*cell_of(tensor), rename(tensor.shape())));
  Builder builder(*this, capture);
  builder.describe(arguments, stand_ins, body(stand_ins));
  builder.compile(device);
}

std::vector<std::shared_ptr<Cell>> Recording::resolve(const Jit::Values& arguments) const {
  std::vector<std::shared_ptr<Cell>> cells;
  cells.reserve(slots_.size());
  for (const Slot& slot : slots_) {
    if (slot.grad_of) {
      cells.push_back(cells[*slot.grad_of] ? cells[*slot.grad_of]->grad() : nullptr);
    } else {
      cells.push_back(slot.argument ? cell_of(arguments.tensors[*slot.argument]) : slot.captured);
    }
  }
  return cells;
}

/// A replay's gradients stop at its inputs, where the function's would go on into what those were computed from.
bool Recording::gradient_leads_outside(const std::vector<std::shared_ptr<Cell>>& cells) const {
  const auto is_target = [&](const std::shared_ptr<Cell>& source) {
    const size_t slot = std::ranges::find(cells, source) - cells.begin();
    return source->wants_grad() || (slot < cells.size() && (slots_[slot].differentiated || slots_[slot].sets_grad));
  };
  for (size_t i = 0; i < cells.size(); ++i) {
    const Node value = cells[i]->value();
    const std::lock_guard lock(global_mutex(Lock::kGraph));
    if (keeps_history(value)) return true;
    if (!slots_[i].argument || !is_float(value.dtype())) continue;
    const std::shared_ptr<const Lineage> lineage = lineage_from({&value, 1});
    if (!lineage) continue;
    for (const auto& source : lineage->living()) {
      if (source != cells[i] && is_target(source)) return true;
    }
  }
  return false;
}

/// A replay's results have no history. Captured tensors count only while training, or a model whose weights require
/// gradients could never be replayed for inference.
bool Recording::results_need_history(const std::vector<std::shared_ptr<Cell>>& cells) const {
  for (size_t i = 0; i < cells.size(); ++i) {
    const bool counts = slots_[i].feeds_results && (slots_[i].argument || settings().training);
    if (counts && cells[i]->value().lazy().tracked) return true;
  }
  return false;
}

Recording::Fit Recording::fits(const Jit::Values& arguments) const {
  const auto cells = resolve(arguments);
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    Cell* cell = cells[i].get();
    if (cell == nullptr || cell->dtype() != slot.dtype || cell->device() != slot.device ||
        cell->wants_grad() != slot.wants_grad || cell->among_ranks != slot.among_ranks ||
        (slot.had_grad && *slot.had_grad != (cell->grad() != nullptr))) {
      return Fit::kOtherState;
    }
    const bool is_sharded = slot.input && slot.device != nullptr && !slot.device->members().empty();
    if (is_sharded && placement_on(slot.device, cell->value()) != slot.placement) return Fit::kOtherState;
  }
  for (size_t i = 0; i < slots_.size(); ++i) {
    for (size_t j = 0; j < slots_.size() && !slots_[i].captured; ++j) {
      const bool changes = slots_[i].after || slots_[j].after || slots_[i].sets_grad || slots_[j].sets_grad;
      const bool matters = changes || (differentiates_ && (slots_[i].differentiated || slots_[j].differentiated));
      if (i != j && matters && &cells[i]->root() == &cells[j]->root()) return Fit::kNotThisCall;
    }
  }
  if (differentiates_ ? gradient_leads_outside(cells) : results_need_history(cells)) return Fit::kNotThisCall;
  Rebinding rebind(variables_, arguments);
  return std::ranges::all_of(assumptions_, [&](const Dim& size) { return rebind(size).current() >= 0; })
             ? Fit::kYes
             : Fit::kNotThisCall;
}

std::vector<Plan::Input> Recording::gather_inputs(const std::vector<std::shared_ptr<Cell>>& cells,
                                                  Nodes& sources) const {
  Nodes values(slots_.size());
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i].input) values[i] = cells[i]->root().value();
  }
  Nodes roots;
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i].input && !cells[i]->is_view() && cells[i]->device() == cells[0]->device()) roots.push_back(values[i]);
  }
  if (!roots.empty()) realize_nodes(std::move(roots), cells[0]->device());

  std::vector<Plan::Input> inputs = constants_;
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    if (!slot.input) continue;
    if (cells[i]->is_view() || !values[i].lazy().buffer) values[i] = realized_value(*cells[i]);
    const std::shared_ptr<Buffer>& buffer = values[i].lazy().buffer;
    // The two references are the cell's and ours.
    const bool expendable = slot.after && !cells[i]->is_view() && values[i].references() == 2 &&
                            buffer.use_count() == 1 && worth_reusing(*buffer);
    inputs[*slot.input] = {buffer, expendable};
    if (slot.feeds_results) sources.push_back(values[i]);
  }
  return inputs;
}

Jit::Values Recording::replay(const Jit::Values& arguments) const {
  check_interrupt();
  finish_exchanges();
  const ExchangeGuard guard(exchanges_);
  const auto cells = resolve(arguments);
  Rebinding rebind(variables_, arguments);
  std::vector<uint64_t> words = arguments_;
  for (size_t i = 0; i < words.size() && !variables_.empty(); ++i) {
    if (scalars_[i].is(Op::kVariable)) words[i] = rebind(dim_of(scalars_[i])).current();
  }
  Nodes sources;
  std::vector<Plan::Input> inputs = gather_inputs(cells, sources);
  std::shared_ptr<const Lineage> lineage;
  {
    const std::lock_guard lock(global_mutex(Lock::kGraph));
    lineage = lineage_from(sources);
  }
  for (const auto& [step, input] : draws_) {
    std::shared_ptr<Buffer> state = take_step({step.device, rebind(step.count), step.seed});
    if (input) inputs[*input] = {std::move(state)};
  }
  // It begins at once, because a signal handler could take a value that is about to be written over.
  Overwrite overwrite;
  if (std::ranges::any_of(inputs, &Plan::Input::expendable)) overwrite.begin();
  const auto buffers = plan_->run(std::move(inputs), words, overwrite);

  const auto value = [&](size_t position) {
    const auto& [dtype, shape, output, device, placement] = values_[position];
    std::shared_ptr<Buffer> buffer = output ? buffers[*output] : std::make_shared<Buffer>(0);
    // The plan may have run on another set of devices.
    if (placement.is_split() && buffer->queue() != device->queue())
      buffer = spread(buffer, device->queue(), Spread::of(placement, shape, dtype));
    return lazy_buffer(device != nullptr ? placed(buffer, device->queue()) : buffer, dtype, rebind(shape));
  };
  std::vector<Tensor> tensors;
  tensors.reserve(tensors_.size());
  for (const auto& [kind, position, device, path, among_ranks] : tensors_) {
    if (kind == Handed::Kind::kView) {
      tensors.push_back(viewed(tensors[position], path, rebind));
    } else {
      tensors.push_back(kind == Handed::Kind::kSlot ? Handle::to(cells[position])
                                                    : Cell::hold(value(position), device));
      if (kind == Handed::Kind::kNew) cell_of(tensors.back())->among_ranks = among_ranks;
    }
  }
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    if (slot.after) {
      const Node after = value(*slot.after);
      if (slot.after_has_history) after.lazy().lineage = lineage;
      if (cells[i]->is_view()) {
        cells[i]->write(after, History::kEnd);
      } else {
        cells[i]->set(after);
      }
    }
    if (slot.sets_requires_grad) {
      const bool is_param = cells[i]->is_param;
      Handle::to(cells[i]).requires_grad_(*slot.sets_requires_grad).is_param_(is_param);
    }
    if (slot.sets_grad) cells[i]->set_grad(slot.grad_after ? cell_of(tensors[*slot.grad_after]) : nullptr);
  }
  Jit::Values results{{}, rebind(result_dims_), result_rest_};
  for (const size_t position : results_) {
    results.tensors.push_back(tensors[position]);
    if (tensors_[position].kind == Handed::Kind::kNew) value_of(tensors[position]).lazy().lineage = lineage;
  }
  return results;
}

}  // namespace gradine::internal
