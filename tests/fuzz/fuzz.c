/* The fuzz targets' checks and input. */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

colxchg_error last_error;

void check_failed(const char *file, int line, const char *condition) {
  fprintf(stderr, "%s:%d: not true: %s\nthe last error: %s\n", file, line, condition,
          last_error.message);
  abort();
}

bool worked(colxchg_status status) {
  if (status == COLXCHG_OK) return true;
  CHECK(status >= COLXCHG_INVALID && status <= COLXCHG_OUT_OF_MEMORY);
  CHECK(last_error.message[0] && memchr(last_error.message, 0, sizeof last_error.message));
  last_error.message[0] = 0;
  return false;
}

bool worked_in_range(colxchg_status status) {
  return worked(status == COLXCHG_OUT_OF_RANGE ? COLXCHG_INVALID : status);
}

void take_bytes(struct input *input, void *out, size_t size) {
  const size_t taken = size < input->left ? size : input->left;
  if (taken) memcpy(out, input->at, taken);
  if (size > taken) memset((char *)out + taken, 0, size - taken);
  input->at += taken;
  input->left -= taken;
}

uint8_t take_byte(struct input *input) {
  uint8_t byte = 0;
  take_bytes(input, &byte, 1);
  return byte;
}

int64_t take_below(struct input *input, int64_t count) {
  int64_t value = 0;
  for (int64_t range = 1; range < count; range <<= 8) value = value << 8 | take_byte(input);
  return count > 0 ? value % count : 0;
}

int64_t take_hostile(struct input *input) {
  static const int powers[] = {7, 8, 15, 16, 31, 32, 59, 60, 62, 63};
  const uint8_t choice = take_byte(input);
  if (choice < 176) return (choice + 4) % 44 - 4;
  const uint64_t edge = (UINT64_C(1) << powers[(choice - 176) / 8]) + choice % 4 - 2;
  return (int64_t)(choice & 4 ? 0 - edge : edge);
}

char *take_text(struct input *input) {
  const size_t length = input->left ? strnlen((const char *)input->at, input->left) : 0;
  char *text = exact_copy(NULL, length + 1);
  take_bytes(input, text, length + 1);
  return text;
}

void *exact_copy(const void *data, size_t size) {
  void *block = calloc(size, 1); /* NOLINT(*.UnixAPI): no byte of an empty block may be read */
  CHECK(block);
  return data ? memcpy(block, data, size) : block;
}

static void *allocate(void *context, colxchg_device device, uint64_t size, void *stream) {
  (void)context, (void)device, (void)stream;
  return size <= LARGEST_RESULT ? aligned_alloc(64, size) : NULL;
}

static void deallocate(void *context, colxchg_device device, void *data, uint64_t size) {
  (void)context, (void)device, (void)size;
  free(data);
}

const colxchg_allocator small_allocator = {NULL, allocate, deallocate};

/* A vast request fails, as it would without ASan, and the library must then say so. */
const char *__asan_default_options(void) {
  return "allocator_may_return_null=1:max_allocation_size_mb=32:quarantine_size_mb=16";
}
