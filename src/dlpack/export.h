/* Recognising the library's own exports when they come back. */
#pragma once

#include <dlpack/dlpack.h>

#include "device/memory.h"

/* The owner of a tensor's memory; NULL if it is another producer's. */
struct memory *owner_of_versioned(const DLManagedTensorVersioned *tensor);
struct memory *owner_of_legacy(const DLManagedTensor *tensor);
