/* Structurally random inputs: a DLPack tensor, or chunks of an Arrow type, and calls on it. */
#include "core/integer.h"
#include "exercise.h"
#include "random_column.h"

enum { CHOICE_BYTES = 20 };

/* The first byte gives the form and how many bytes choose the calls, so that a change of the
 * column leaves the calls as they were. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct input input = {data, size};
  const uint8_t choice = take_byte(&input);
  struct input calls = {input.at, (size_t)smaller(choice % CHOICE_BYTES, (int64_t)input.left)};
  input.at += calls.left;
  input.left -= calls.left;
  exercise(choice < 192 ? random_arrow(&input) : random_tensor(&input), &calls);
  expect_nothing_live();
  return 0;
}
