#include "backends/cpu/llvm_api.h"

#include <dlfcn.h>

#include <vector>

#include "support/environment.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

constexpr unsigned kOldestVersion = 18;
// In order of preference: the supported versions, then those whose C API is expected to fit.
constexpr int kVersions[] = {19, 20, 21, 22, 18, 23, 24, 25, 26};
constexpr int kOpenFlags = RTLD_LAZY | RTLD_LOCAL;

void* open_named(const std::string& path) {
  void* library = dlopen(path.c_str(), kOpenFlags);
  if (library == nullptr) {
    fail("CPU: cannot load GRADINE_LLVM_PATH={}: {}; it should name the libLLVM of LLVM 19 to 22", path, dlerror());
  }
  // Older versions lack this function.
  using GetVersion = void(unsigned* major, unsigned* minor, unsigned* patch);
  unsigned major = 0;
  if (void* address = dlsym(library, "LLVMGetVersion"))
    reinterpret_cast<GetVersion*>(address)(&major, nullptr, nullptr);
  if (major < kOldestVersion) fail("CPU: GRADINE_LLVM_PATH={} is not the libLLVM of LLVM 19 to 22", path);
  return library;
}

void* open_installed() {
  std::vector<std::string> folders = {""};
  if (const std::string conda = environment_variable("CONDA_PREFIX"); !conda.empty())
    folders.push_back(conda + "/lib/");
  for (const int version : kVersions) {
    for (const std::string& folder : folders) {
      for (const char* name : {"{}libLLVM.so.{}.1", "{}libLLVM-{}.so", "{}libLLVM-{}.so.1"}) {
        if (void* library = dlopen(fmt::format(fmt::runtime(name), folder, version).c_str(), kOpenFlags))
          return library;
      }
    }
  }
  fail(
      "CPU: compiling kernels needs the shared library of LLVM 19 to 22, and none was found. Install it "
      "(`apt install libllvm19`, or `conda install -c conda-forge libllvm19`), or set GRADINE_LLVM_PATH to the file");
}

void* open_library() {
  const std::string path = environment_variable("GRADINE_LLVM_PATH");
  return path.empty() ? open_installed() : open_named(path);
}

}  // namespace

LlvmApi::LlvmApi() : library_(open_library()) {}

LlvmApi::Function LlvmApi::find(const std::string& name) const {
  void* address = dlsym(library_, name.c_str());
  if (address == nullptr) fail("CPU: this libLLVM lacks {}; set GRADINE_LLVM_PATH to a full LLVM 19 to 22", name);
  return {address};
}

void LlvmApi::initialize_target(std::string_view name) const {
  for (const char* part : {"TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"}) {
    void (*initialize)() = find(fmt::format("LLVMInitialize{}{}", name, part));
    initialize();
  }
}

}  // namespace gradine::internal
