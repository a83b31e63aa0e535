// All of Gradine's public API.
#pragma once

#include "gradine/context.h"
#include "gradine/device.h"
#include "gradine/disk.h"
#include "gradine/dtype.h"
#include "gradine/error.h"
#include "gradine/jit.h"
#include "gradine/nn.h"
#include "gradine/optim.h"
#include "gradine/quantized.h"
#include "gradine/shape.h"
#include "gradine/share.h"
#include "gradine/state.h"
#include "gradine/tensor.h"
