#include "bindings/define.h"

namespace gradine::bindings {

void bind_language_models(nb::module_&) {}

}  // namespace gradine::bindings
