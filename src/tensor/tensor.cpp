// The tensor's core: its data, its flags, reading and writing.
#include "gradine/tensor.h"

#include <algorithm>
#include <map>

#include "fusion/graph_ops.h"
#include "gradine/disk.h"
#include "runtime/buffer.h"
#include "runtime/mapped_file.h"
#include "support/fail.h"
#include "support/fork_safe_mutex.h"
#include "support/thread_pool.h"
#include "tensor/capture.h"
#include "tensor/cell.h"
#include "tensor/primitives.h"
#include "tensor/realize.h"

namespace gradine {

using namespace internal;

namespace {

void check_byte_count(const char* op, size_t given, const Shape& shape, DType dtype) {
  const int64_t needed = numel(shape).current() * itemsize(dtype);
  if (std::cmp_not_equal(given, needed)) {
    fail<ValueError>("{}: a {} tensor of shape {} has {} bytes, not {}", op, name(dtype), to_string(shape), needed,
                     given);
  }
}

void write(const Tensor& target, const Tensor& value, History history) {
  const Shape& shape = target.shape();
  Shape aligned = value.shape();
  while (aligned.size() > shape.size() && aligned.front() == 1) aligned.erase(aligned.begin());
  if (aligned.size() < shape.size()) aligned.insert(aligned.begin(), shape.size() - aligned.size(), 1);
  if (!std::ranges::equal(aligned, shape, [](const Dim& from, const Dim& to) { return from == to || from == 1; })) {
    fail<ValueError>("assign: cannot write a value of shape {} to {}", to_string(value.shape()), to_string(shape));
  }
  if (value.dtype() != target.dtype()) {
    fail<TypeError>("assign: cannot write {} to {}; cast it first", name(value.dtype()), name(target.dtype()));
  }
  const Device* from = cell_of(value)->device();
  const Device* to = cell_of(target)->device();
  if (from != nullptr && to != nullptr && from != to) {
    fail<ValueError>("assign: cannot write a value on {} to a tensor on {}; move it with to()", from->name(),
                     to->name());
  }
  cell_of(target)->write(expanded(reshaped(value_of(value), aligned), shape), history);
}

Tensor alias(Op op, const Tensor& x) { return Cell::hold(lazy_alias(op, value_of(x)), cell_of(x)->device()); }

}  // namespace

Tensor Tensor::from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                          const std::string& device) {
  if (shape.size() > kMaxRank || std::ranges::any_of(shape, [](const Dim& size) { return size.value() < 0; })) {
    fail<ValueError>("from_bytes: {} is not a shape", to_string(shape));
  }
  max_numel(shape);
  check_byte_count("from_bytes", bytes.size(), shape, dtype);
  Device& home = find_device(device);
  const bool passes_host = dtype == DType::kBool || !home.members().empty();
  auto buffer = std::make_shared<Buffer>(bytes.size(), passes_host ? nullptr : home.queue());
  buffer->write(bytes);
  if (dtype == DType::kBool) {
    for (std::byte& each : std::span(buffer->data(), bytes.size()))
      each = each == std::byte{0} ? std::byte{0} : std::byte{1};
  }
  return Cell::hold(lazy_buffer(placed(buffer, home.queue()), dtype, shape), &home);
}

const Shape& Tensor::shape() const { return cell_->shape(); }
DType Tensor::dtype() const { return cell_->dtype(); }

std::string Tensor::device() const {
  if (cell_->device() != nullptr) return cell_->device()->name();
  const std::shared_ptr<const MappedFile> file = [&] {
    const std::lock_guard lock(global_mutex(Lock::kCells));
    return cell_->root().file;
  }();
  return file ? "DISK:" + file->path() : find_device({}).name();
}

void realize(const std::vector<Tensor>& tensors) {
  if (Capture::active_id() != 0) return;  // a capture is computed as a whole when it ends
  std::map<Device*, Nodes> by_device;
  for (const Tensor& tensor : tensors) by_device[cell_of(tensor)->device()].push_back(cell_of(tensor)->root().value());
  for (auto& [device, roots] : by_device) realize_nodes(std::move(roots), device);
}

Tensor Tensor::realize() const {
  gradine::realize({*this});
  return *this;
}

void Tensor::read(std::span<std::byte> bytes) const {
  const Bytes own = bytes_of(*this);
  check_byte_count("read", bytes.size(), shape(), dtype());
  copy_in_parallel(bytes, own.data);
}

Tensor Tensor::contiguous() const { return alias(Op::kContiguous, *this); }
Tensor Tensor::clone() const { return alias(Op::kIdentity, *this); }
Tensor Tensor::detach() const { return alias(Op::kDetach, *this); }

Tensor Tensor::assign(const Tensor& value) const {
  write(*this, value, History::kEnd);
  return *this;
}

void primitive::update(const Tensor& target, const Tensor& value) { write(target, value, History::kKeep); }

Tensor Tensor::replace(const Tensor& value) const {
  if (value.shape() != shape()) {
    fail<ValueError>("replace: the shapes {} and {} differ", to_string(shape()), to_string(value.shape()));
  }
  cell_->replace(value_of(value), cell_of(value)->device());
  return *this;
}

bool Tensor::requires_grad() const { return cell_->requires_grad; }

Tensor Tensor::requires_grad_(bool required) const {
  if (required && !is_float(dtype()))
    fail<TypeError>("requires_grad: only floats have gradients, and this is {}", name(dtype()));
  if (std::exchange(cell_->requires_grad, required) && !required) value_of(*this).lazy().tracked = false;
  return is_param_(required);
}

bool Tensor::is_param() const { return cell_->is_param; }

Tensor Tensor::is_param_(bool is_param) const {
  cell_->is_param = is_param;
  return *this;
}

void internal::mark_optimized(const Tensor& parameter) { cell_of(parameter)->optimized = true; }

}  // namespace gradine
