// Settings. Every thread starts with the values in the environment, and a Context changes them for one scope.
//
// The variable GRADINE_<NAME> wins over the bare <NAME>. A value that does not fit is an error under the first
// spelling and is ignored under the second, where it is probably meant for another tool.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "gradine/dtype.h"

namespace gradine {

struct Settings {
  std::string device;       ///< DEV: [MOCK+]DEVICE[:NUMBER][:RENDERER[:ARCH]], or empty for the default device.
  int debug = 0;            ///< DEBUG: 2 prints each kernel with its speed, and 4 its code.
  int viz = 0;              ///< VIZ: 1 writes gradine-viz.html at exit, and 2 also a trace for Perfetto.
  bool jit = true;          ///< JIT: whether jitted functions capture and replay.
  bool wino = true;         ///< WINO: whether convolutions may use Winograd's transform.
  bool int_dot = true;      ///< INT_DOT: whether inputs may be rounded to multiply quantised weights.
  bool image = false;       ///< IMAGE: whether convolutions and matmuls read 2-D images, on a device that has them.
  bool allow_tf32 = false;  ///< ALLOW_TF32: whether tensor cores may round float32 factors to 10 bits.
  int beam = 0;             ///< BEAM: the width of the search for each kernel's schedule, or 0 for none.
  int beam_seconds = 5;     ///< BEAM_SECONDS: how long that may take for one kernel, or 0 for no limit.
  bool training = false;    ///< TRAINING: whether dropout and batch norm are in training mode.
  DType default_float = DType::kFloat32;  ///< DEFAULT_FLOAT
  std::optional<DType> sum_dtype;         ///< SUM_DTYPE: what sums of floats accumulate in.
  int threads = 0;                        ///< THREADS (only GRADINE_THREADS in the environment): 0 is automatic.
  bool verify = false;                    ///< VERIFY (only GRADINE_VERIFY in the environment): run the IR verifiers.
};

/// The calling thread's settings.
const Settings& settings();

/// Text is accepted for every setting, and is read as it would be from the environment.
using SettingValue = std::variant<int64_t, std::string, DType>;

struct Setting {
  std::string name;
  SettingValue value;
};

/// The calling thread's value of one setting. Flags read as 0 or 1, and an unset SUM_DTYPE as "".
SettingValue setting(std::string_view name);

/// Changes the calling thread's settings until it is destroyed:
///
///     Context training("TRAINING", 1);
///     Context context({{"DEV", "INTERP"}, {"DEBUG", 2}});
///
/// An unknown name or a value that does not fit throws ValueError and changes nothing.
class [[nodiscard]] Context {
 public:
  Context(std::string_view name, SettingValue value);
  explicit Context(std::initializer_list<Setting> changes);
  explicit Context(const std::vector<Setting>& changes);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

 private:
  Settings previous_;
};

}  // namespace gradine
