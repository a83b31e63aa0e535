#include "bindings/define.h"

namespace gradine::bindings {

void bind_tokenizers(nb::module_&) {}

}  // namespace gradine::bindings
