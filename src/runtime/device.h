// What a back end provides.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/loop_nest.h"
#include "kernel/target.h"

namespace gradine::internal {

/// A compiled loop nest.
class Program {
 public:
  virtual ~Program() = default;

  /// `buffers` and `arguments` go by the ids in the nest. An argument is in the low bytes of its word.
  virtual void launch(void* const* buffers, const uint64_t* arguments) const = 0;
};

/// Whether machine code is worth keeping on disk.
enum class Caching : uint8_t { kKeep, kDiscard };

class Device {
 public:
  explicit Device(std::string name) : name_(std::move(name)) {}
  virtual ~Device() = default;

  const std::string& name() const { return name_; }
  virtual Target target() const = 0;
  /// Names the model of processor, for which timings hold.
  virtual std::string hardware() const { return {}; }
  /// The text that `compile` works from, for people to read.
  virtual std::string render(const LoopNest& nest) const = 0;
  /// `nest` is legalised. This may be called from several threads at once.
  virtual std::unique_ptr<Program> compile(const LoopNest& nest, const Target& target, Caching caching) const = 0;

 private:
  std::string name_;
};

/// One kind of device, by its name in DEV.
struct Backend {
  std::string_view name;
  /// `options` are the rest of DEV, in capitals, as in {"LLVM", "AVX2"}. Throws if it does not know them.
  std::unique_ptr<Device> (*open)(std::span<const std::string> options);
};

/// Every back end, the default first. It is defined beside them.
std::span<const Backend> backends();

/// The path in "DISK:path", in any letter case. "DISK:shm:name" is a file in shared memory.
std::optional<std::string> disk_path(std::string_view spec);

/// The device that `spec` names. For an empty one, or a file, which cannot compute, it is the device that DEV names. It
/// lives as long as the process.
Device& find_device(std::string_view spec);

}  // namespace gradine::internal
