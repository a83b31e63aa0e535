#include "bindings/define.h"

namespace gradine::bindings {

void bind_bert(nb::module_&) {}

}  // namespace gradine::bindings
