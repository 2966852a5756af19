/* Just enough JSON for the settings of extension types: an object with integers and lists of them.
 */
#pragma once

#include "column/metadata.h"

/* The objects and lists that may enclose a value. */
enum { JSON_DEEPEST = 32 };

struct json_member {
  const char *key;
  bool is_list, found;
  int count;
  int64_t values[COLXCHG_MAX_RANK]; /* each 0 to INT32_MAX */
};

/* Fills the members that the object has, and skips its others. A null counts as absent. False if
 * the text is not an object, or if a wanted member holds anything else. */
bool json_read(struct text text, struct json_member *members, int member_count);
