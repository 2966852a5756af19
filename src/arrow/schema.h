/* ArrowSchema in and out. */
#pragma once

#include "type/type.h"

/* The type belongs to the work. */
colxchg_status schema_import(struct work *work, const struct ArrowSchema *schema,
                             struct type **out);
/* Writes `out` only on success. */
colxchg_status schema_export(struct type *type, struct ArrowSchema *out, colxchg_error *error);
