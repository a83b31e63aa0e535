#include "bindings/define.h"

namespace gradine::bindings {

void bind_files(nb::module_&) {}

}  // namespace gradine::bindings
