// Memory shared with other libraries: DLPack, and plain addresses.
#include <fmt/ranges.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>

#include "bindings/define.h"
#include "gradine/share.h"
#include "support/fail.h"

namespace gradine::bindings {
namespace {

using internal::fail;
using Code = nb::dlpack::dtype_code;
using Foreign = nb::ndarray<nb::ro>;

constexpr std::array kDTypes{DType::kBool,    DType::kInt8,    DType::kInt16,    DType::kInt32,   DType::kInt64,
                             DType::kUInt8,   DType::kUInt16,  DType::kUInt32,   DType::kUInt64,  DType::kFp8E4M3,
                             DType::kFp8E5M2, DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64};

Code code_of(DType dtype) {
  switch (dtype) {
    case DType::kBool: return Code::Bool;
    case DType::kBFloat16: return Code::Bfloat;
    case DType::kFp8E4M3: return Code::Float8_E4M3FN;
    case DType::kFp8E5M2: return Code::Float8_E5M2;
    default: return is_float(dtype) ? Code::Float : is_unsigned(dtype) ? Code::UInt : Code::Int;
  }
}

nb::dlpack::dtype to_dlpack(DType dtype) {
  return {static_cast<uint8_t>(code_of(dtype)), static_cast<uint8_t>(8 * itemsize(dtype)), 1};
}

DType dtype_of(const Foreign& array) {
  const auto* found = std::ranges::find(kDTypes, array.dtype(), to_dlpack);
  if (found == kDTypes.end()) {
    fail<TypeError>("from_dlpack: no dtype has DLPack's type code {} with {} bits", array.dtype().code,
                    array.dtype().bits);
  }
  return *found;
}

/// Keeps another library's array. Giving it back needs the GIL, and the last user may hold a lock that the GIL's holder
/// is waiting for, so the interpreter is asked to do it later.
class Loan {
 public:
  static std::shared_ptr<void> of(Foreign array) {
    give_back_ended(nullptr);
    return std::shared_ptr<Loan>(new Loan(std::move(array)), end);
  }

 private:
  explicit Loan(Foreign array) : array_(std::move(array)) {}

  static void end(Loan* loan) {
    Loan* next = ended_.load();
    do {
      loan->next_ = next;
    } while (!ended_.compare_exchange_weak(next, loan));
    if (next == nullptr && Py_IsInitialized() != 0) Py_AddPendingCall(give_back_ended, nullptr);
  }

  static int give_back_ended(void* /*unused*/) {
    for (Loan* loan = ended_.exchange(nullptr); loan != nullptr;) delete std::exchange(loan, loan->next_);
    return 0;
  }

  static inline std::atomic<Loan*> ended_ = nullptr;
  Foreign array_;
  Loan* next_ = nullptr;
};

/// A permuted and flipped view of the array's memory, if its elements fill that without gaps or repeats.
std::optional<Tensor> dense_view(const Foreign& array, DType dtype, const std::string& device) {
  std::vector<int> order(array.ndim());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int axis) { return std::pair(-std::abs(array.stride(axis)), axis); });

  Shape stored(array.ndim());
  std::vector<int> places(array.ndim());
  std::vector<int> flipped;
  int64_t stride = 1;
  int64_t first = 0;
  for (size_t place = order.size(); place-- > 0;) {
    const int axis = order[place];
    const auto size = static_cast<int64_t>(array.shape(axis));
    if (size > 1 && std::abs(array.stride(axis)) != stride) return std::nullopt;
    if (size > 1 && array.stride(axis) < 0) {
      flipped.push_back(axis);
      first -= (size - 1) * stride;
    }
    stored[place] = size;
    places[axis] = static_cast<int>(place);
    stride *= size;
  }
  // The caller has checked that the memory is writable, or will copy it.
  auto* start = static_cast<std::byte*>(const_cast<void*>(array.data())) + first * itemsize(dtype);
  if (reinterpret_cast<uintptr_t>(start) % itemsize(dtype) != 0) return std::nullopt;
  Tensor view = from_blob(start, stored, dtype, Loan::of(array), device);
  if (!std::ranges::is_sorted(places)) view = view.permute(places);
  return flipped.empty() ? view : view.flip(flipped);
}

Tensor copy_of(const Foreign& array, DType dtype, const std::string& device) {
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const auto size = static_cast<ptrdiff_t>(itemsize(dtype));
  std::vector<std::byte> bytes(array.nbytes());
  std::vector<size_t> position(array.ndim());
  ptrdiff_t offset = 0;
  for (auto to = bytes.begin(); to != bytes.end(); to += size) {
    std::copy_n(static_cast<const std::byte*>(array.data()) + offset * size, size, to);
    for (size_t axis = array.ndim(); axis-- > 0;) {
      offset += array.stride(axis);
      if (++position[axis] < array.shape(axis)) break;
      offset -= array.stride(axis) * static_cast<ptrdiff_t>(std::exchange(position[axis], 0));
    }
  }
  return Tensor::from_bytes(bytes, shape, dtype, device);
}

Tensor from_dlpack(nb::handle source, const std::string& device, std::optional<bool> copy) {
  nb::ndarray<> writable;
  Foreign array;
  if (nb::try_cast(source, writable, false)) {
    array = Foreign(writable);
  } else if (!nb::try_cast(source, array, false)) {
    refuse(source, "an array that supports DLPack");
  }
  if (!array.is_valid()) refuse(source, "an array that supports DLPack");
  if (array.device_type() != nb::device::cpu::value) fail<ValueError>("from_dlpack: the array is not in host memory");
  const DType dtype = dtype_of(array);
  if (copy == true || array.size() == 0) return copy_of(array, dtype, device);
  if (const auto view = writable.is_valid() ? dense_view(array, dtype, device) : std::nullopt) return *view;
  if (!copy) return copy_of(array, dtype, device);
  fail<ValueError>("from_dlpack: an array {} cannot be shared; allow a copy",
                   !writable.is_valid() ? "that is read-only"
                                        : fmt::format("with strides ({}), which leave gaps, repeat or are not aligned,",
                                                      fmt::join(std::span(array.stride_ptr(), array.ndim()), ", ")));
}

/// The tensor's memory as an object that supports DLPack and, for most dtypes, the buffer protocol.
nb::object exposed(const Tensor& tensor) {
  SharedMemory memory = run(Gil::kRelease, [&] { return share(tensor); });
  std::vector<size_t> shape;
  for (const Dim& size : tensor.shape()) shape.push_back(size.value());
  using Keeper = std::shared_ptr<void>;
  const nb::capsule owner(new Keeper(std::move(memory.keeper)),
                          [](void* keeper) noexcept { delete static_cast<Keeper*>(keeper); });
  return nb::ndarray<nb::array_api, nb::device::cpu>(memory.data, shape.size(), shape.data(), owner,
                                                     memory.strides.data(), to_dlpack(tensor.dtype()))
      .cast();
}

Tensor from_address(uint64_t address, const Shape& shape, DType dtype, const std::string& device) {
  return from_blob(reinterpret_cast<void*>(address), shape, dtype, nullptr, device);  // NOLINT(*-no-int-to-ptr)
}

/// The bytes of a tensor whose memory is row-major, for the dtypes that a memoryview cannot have.
nb::object exposed_bytes(const Tensor& tensor) {
  SharedMemory memory = run(Gil::kRelease, [&] { return share(tensor); });
  int64_t stride = 1;
  for (size_t axis = memory.strides.size(); axis-- > 0;) {
    const int64_t size = tensor.shape()[axis].value();
    if (size > 1 && memory.strides[axis] != stride && tensor.numel() != 0) return nb::none();
    stride *= size;
  }
  return exposed(from_blob(memory.data, {tensor.nbytes()}, DType::kUInt8, memory.keeper, tensor.device()));
}

}  // namespace

void bind_sharing(nb::module_& module) {
  define(module, "from_dlpack", from_dlpack);
  define(module, "from_address", from_address);
  define(module, "exposed", exposed);
  define(module, "exposed_bytes", exposed_bytes);
}

}  // namespace gradine::bindings
