/* Calls on a column of any contents, each with the properties that it must keep. The library checks
 * every offset and index that it follows, so all of them must be safe on data that is not valid. */
#pragma once

#include "fuzz.h"

/* Both release `column`, which may be NULL. */

/* A chain of calls that the input chooses, each on the result of the last. */
void exercise(colxchg_column *column, struct input *input);
/* Each call once, on the column itself. */
void exercise_fully(colxchg_column *column);
/* Every producer's memory and every result must be released by now. */
void expect_nothing_live(void);
