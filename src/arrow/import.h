/* ArrowArray in. */
#pragma once

#include "column/column.h"

/* Takes `array`, of a type that is already imported, as colxchg_from_arrow_device does. Ends the
 * work. */
colxchg_status array_import(struct work *work, struct type *type, struct ArrowDeviceArray *array,
                            colxchg_column **out);
