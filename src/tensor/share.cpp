#include "gradine/share.h"

#include <algorithm>

#include "fusion/index_map.h"
#include "runtime/buffer.h"
#include "support/fail.h"
#include "symbolic/index.h"
#include "tensor/capture.h"
#include "tensor/cell.h"
#include "tensor/realize.h"

namespace gradine {

using namespace internal;

namespace {

void pin(Cell& root) {
  if (root.pinned()) return;
  std::shared_ptr<Buffer> own = realized_value(root).lazy().buffer;
  if (own.use_count() > 2 || own->is_shared()) own = own->copy();  // an equal tensor has it too
  root.pin(std::make_shared<Buffer>(own->data(), own->bytes(), own));
}

}  // namespace

SharedMemory share(const Tensor& tensor) {
  if (Capture::active_id() != 0) fail("cannot share a tensor's memory inside a jitted function: it has no value yet");
  Cell& root = tensor.cell()->root();
  Nodes counters;
  for (const Dim& size : tensor.shape())
    counters.push_back(range(static_cast<int>(counters.size()), std::max<int64_t>(size.value(), 1)));

  Nodes indices = counters;
  bool strided = true;
  const bool empty = max_numel(tensor.shape()) == 0;
  const Node base = root.value();
  for (Node step = value_of(tensor); step != base && !empty; step = Node(step[0])) {
    const Source source = source_of(step, indices);
    strided = strided && is_true(source.exists);
    indices = source.indices;
  }
  const Sum place(empty ? integer(0) : Layout{root.shape()}.place(indices, root.shape()));
  if (!strided || !std::ranges::all_of(place.terms, [](const Sum::Term& term) { return term.atom.is(Op::kRange); })) {
    fail<ValueError>("share: no strides describe this view of shape {}; share its contiguous() copy",
                     to_string(tensor.shape()));
  }

  pin(root);
  SharedMemory memory{root.pinned()->data() + place.constant * itemsize(tensor.dtype()), {}, root.pinned()};
  for (const Node& counter : counters) memory.strides.push_back(place.coefficient(counter));
  return memory;
}

Tensor from_blob(void* data, const Shape& shape, DType dtype, std::shared_ptr<void> keeper, const std::string& device) {
  if (shape.size() > kMaxRank || std::ranges::any_of(shape, [](const Dim& size) { return size.value() < 0; })) {
    fail<ValueError>("from_blob: {} is not a shape", to_string(shape));
  }
  const int64_t bytes = max_numel(shape) * itemsize(dtype);
  if ((data == nullptr && bytes != 0) || reinterpret_cast<uintptr_t>(data) % itemsize(dtype) != 0) {
    fail<ValueError>("from_blob: the address is null or not aligned for {}", name(dtype));
  }
  const auto memory = std::make_shared<Buffer>(data, bytes, std::move(keeper));
  Tensor tensor = Cell::hold(lazy_buffer(memory, dtype, shape), &find_device(device));
  tensor.cell()->pin(memory);
  return tensor;
}

}  // namespace gradine
