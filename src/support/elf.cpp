#include "support/elf.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "support/fail.h"

namespace gradine::internal {
namespace {

#if defined(__x86_64__)
constexpr uint16_t kHostMachine = EM_X86_64;
#elif defined(__aarch64__)
constexpr uint16_t kHostMachine = EM_AARCH64;
#else
constexpr uint16_t kHostMachine = EM_NONE;
#endif

const void* runtime_function(const std::string& name) {
  // Opened by name, because the program may have been linked without them or have loaded them privately.
  static void* const libraries[] = {dlopen("libm.so.6", RTLD_LAZY), dlopen("libgcc_s.so.1", RTLD_LAZY), RTLD_DEFAULT};
  for (void* library : libraries) {
    if (const void* address = dlsym(library, name.c_str())) return address;
  }
  fail("cannot load the ELF object: it calls '{}', which is not in libm, libc or libgcc", name);
}

void add_address(char* word, const void* address) {
  uint64_t value = 0;
  std::memcpy(&value, word, sizeof(value));
  value += reinterpret_cast<uintptr_t>(address);
  std::memcpy(word, &value, sizeof(value));
}

}  // namespace

LoadedObject::LoadedObject(std::string_view object_bytes) {
  LinkedImage image = link_object(object_bytes);
  if (image.machine != kHostMachine) fail("cannot load the ELF object: it is for another kind of processor");
  for (const auto& [name, offset] : image.imports) add_address(&image.bytes[offset], runtime_function(name));
  exports_ = std::move(image.exports);

  // Code and constants share one protection, so the kernel merges neighbouring objects into a single mapping.
  size_ = std::max<size_t>(image.bytes.size(), 1);
  void* memory = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail<MemoryError>("cannot map {} bytes for a kernel: {}", size_, std::strerror(errno));
  base_ = static_cast<char*>(memory);
  std::ranges::copy(image.bytes, base_);
  for (const uint64_t offset : image.rebases) add_address(base_ + offset, base_);
  if (mprotect(base_, size_, PROT_READ | PROT_EXEC) != 0) {
    const int error = errno;
    munmap(base_, size_);
    fail("the system does not let a kernel's memory become executable: {}", std::strerror(error));
  }
  __builtin___clear_cache(base_, base_ + size_);
}

LoadedObject::LoadedObject(LoadedObject&& other) noexcept { *this = std::move(other); }

LoadedObject& LoadedObject::operator=(LoadedObject&& other) noexcept {
  std::swap(base_, other.base_);
  std::swap(size_, other.size_);
  std::swap(exports_, other.exports_);
  return *this;
}

LoadedObject::~LoadedObject() {
  if (base_ != nullptr) munmap(base_, size_);
}

void* LoadedObject::symbol(std::string_view name) const {
  const auto found = std::ranges::find(exports_, name, &LinkedImage::Symbol::name);
  if (found == exports_.end()) fail("the ELF object defines no symbol '{}'", name);
  return base_ + found->offset;
}

}  // namespace gradine::internal
