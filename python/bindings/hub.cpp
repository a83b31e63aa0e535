#include "bindings/define.h"

namespace gradine::bindings {

void bind_hub(nb::module_&) {}

}  // namespace gradine::bindings
