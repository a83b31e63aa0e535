#include "gradine/export.h"

#include <algorithm>
#include <deque>

#include "export/c_kernels.h"
#include "export/c_module.h"
#include "export/js_module.h"
#include "export/size_text.h"
#include "io/folders.h"
#include "support/fail.h"
#include "support/thread_pool.h"
#include "support/words.h"

namespace gradine::internal {
namespace {

constexpr size_t kLongestName = 64;
constexpr int64_t kMostThreads = 512;

/// The name goes into paths, identifiers and strings as it is.
void check_name(const std::string& name) {
  const auto is_allowed = [](char letter) {
    return is_ascii_letter(letter) || is_ascii_digit(letter) || letter == '_';
  };
  if (name.empty() || name.size() > kLongestName || !is_ascii_letter(name[0]) ||
      !std::ranges::all_of(name, is_allowed)) {
    std::string shown;
    for (const char letter : name.substr(0, kLongestName)) {
      shown += letter >= ' ' && letter <= '~' ? std::string(1, letter)
                                              : fmt::format("\\x{:02x}", static_cast<uint8_t>(letter));
    }
    fail<ValueError>(
        "export: '{}' cannot name files and C functions. Use up to {} ASCII letters, digits and underscores, with a "
        "letter first and no extension",
        shown, kLongestName);
  }
}

void check_options(ExportForm form, const std::string& folder, const ExportOptions& options) {
  check_name(options.name);
  if (folder.empty() || folder.find('\0') != std::string::npos)
    fail<ValueError>("export: the folder's path is empty or has a null character; \".\" is the current folder");
  if (options.threads < 0 || options.threads > kMostThreads)
    fail<ValueError>("export: threads must be from 0 to {}, not {}", kMostThreads, options.threads);
  if (form == ExportForm::kWebgpu && (!options.arch.empty() || options.threads != 0))
    fail<ValueError>("export_webgpu: arch and threads are options of export_c");
}

/// No file is replaced until all are on the disk.
void write_files(const std::string& folder, const std::string& name, const Script& script, const ExportedCode& code) {
  make_folders(folder);
  const auto path = [&](std::string_view extension) { return fmt::format("{}/{}.{}", folder, name, extension); };
  std::deque<AtomicFile> files;
  write_weights(files.emplace_back(path("weights")), script, code.fingerprint);
  for (const auto& [extension, text] : code.files) files.emplace_back(path(extension)).write(text);
  for (AtomicFile& file : files) file.flush();
  for (AtomicFile& file : files) file.commit();
}

}  // namespace

void export_flat(ExportForm form, const Jit::Values& examples,
                 const std::function<Jit::Values(const Jit::Values&)>& body, const std::string& folder,
                 const ExportOptions& options) {
  check_options(form, folder, options);
  if (form == ExportForm::kWebgpu) {
    const Script script = make_script(examples, body, wgsl_source_device());
    return write_files(folder, options.name, script, js_module(script, options.name));
  }
  const HostCpu cpu = options.arch.empty() ? host_cpu() : cpu_for(options.arch);
  const int threads = options.threads != 0 ? static_cast<int>(options.threads) : thread_count();
  const Script script = make_script(examples, body, c_source_device(cpu, threads));
  write_files(folder, options.name, script, c_module(script, options.name, cpu, threads));
}

}  // namespace gradine::internal
