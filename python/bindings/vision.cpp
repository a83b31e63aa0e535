#include "bindings/define.h"

namespace gradine::bindings {

void bind_vision(nb::module_&) {}

}  // namespace gradine::bindings
