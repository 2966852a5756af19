/* What every fuzz target shares: its entry point, its checks, and its input read as choices. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <colxchg/colxchg.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Calls write their failures here, so that a failed check can show the last one. */
extern colxchg_error last_error;

_Noreturn void check_failed(const char *file, int line, const char *condition);
#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))

/* Whether a call that was given `last_error` worked. If not, it must have refused in words. */
bool worked(colxchg_status status);
/* The same for a call that may also find an index, or a name, out of range. */
bool worked_in_range(colxchg_status status);

enum { LARGEST_RESULT = 1 << 16 };
/* A result gets no byte to spare, and a vast one is refused. */
extern const colxchg_allocator small_allocator;

/* Once it is used up, it reads as zeros. */
struct input {
  const uint8_t *at;
  size_t left;
};

uint8_t take_byte(struct input *input);
/* 0 to `count` - 1. */
int64_t take_below(struct input *input, int64_t count);
/* Mostly small, and otherwise at the edge of an integer type. */
int64_t take_hostile(struct input *input);
void take_bytes(struct input *input, void *out, size_t size);
/* Up to the next zero byte, in a block of exactly its size, which the caller frees. */
char *take_text(struct input *input);
/* A block with no byte to spare, so that ASan sees any overrun. `data` may be NULL, for zeros. */
void *exact_copy(const void *data, size_t size);
