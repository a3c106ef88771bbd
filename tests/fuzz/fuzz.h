/* What every fuzz target includes. */
#pragma once

#include "base/error.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);
