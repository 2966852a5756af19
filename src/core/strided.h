/* A checked strided view: what the library makes of a colxchg_view or a DLTensor. */
#pragma once

#include "core/place.h"

struct strided {
  char *data; /* the first element; NULL if there is none */
  char *base; /* the producer's pointer, which on some devices is a handle and not an address */
  colxchg_device device;
  colxchg_dtype dtype;
  int rank;
  int64_t element_size;
  int64_t count;
  int64_t shape[COLXCHG_MAX_RANK];
  int64_t strides[COLXCHG_MAX_RANK]; /* in elements */
};

enum {
  VIEW_PADDED = 1, /* as dtype_check's `padded` */
  VIEW_NO_DATA = 2 /* the memory is not touched, so `data` may be NULL */
};

/* Checks every field, and that the count and the span do not overflow. Errors name `field`. */
colxchg_status strided_from_view(const colxchg_view *view, int flags, const char *field,
                                 struct strided *out, colxchg_error *error);

/* Sets the count, and strides that make the shape dense and row-major. */
void strided_make_dense(struct strided *view);
/* Axes of extent 1 do not count, and a view of no elements is dense. */
bool strided_is_dense(const struct strided *view);
char *strided_lowest(const struct strided *view);
/* The bytes from the lowest address touched to the highest. */
int64_t strided_span(const struct strided *view);

struct shape_label {
  char text[200];
};
struct shape_label shape_label(int rank, const int64_t *values);

/* Dense bytes, as a vector. */
struct strided strided_of_bytes(void *data, colxchg_device device, int64_t size);
