/* What each kind of export hands out, before it is put into a protocol's structs. */
#pragma once

#include "column/column.h"

/* The tensor column of a DLPack export. */
colxchg_status export_as_tensor(struct work *work, colxchg_column *column, bool legacy,
                                colxchg_column **out);
/* The column, in one chunk, of an Arrow export; with `on_cpu`, of a plain one. */
colxchg_status export_as_array(struct work *work, colxchg_column *column, bool on_cpu,
                               colxchg_column **out);
