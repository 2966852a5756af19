/* What the writer and the reader of serialized columns share. docs/python.md gives the format. */
#pragma once

#include "column/column.h"

/* "COLXCHG", as a little-endian word. */
#define SERIAL_MAGIC INT64_C(0x474843584C4F43)

enum { SERIAL_VERSION = 1, SERIAL_TENSOR = 0, SERIAL_ARROW = 1, SERIAL_ABSENT = -1 };
