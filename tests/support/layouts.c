/* Random strided layouts. */
#include "layouts.h"

enum { GUARD = 64 };

void side_fit(const struct layouts *layouts, struct side *side, int64_t before, int64_t after) {
  side->first = before;
  side->size = before + layouts->element_size + after;
  for (int axis = 0; axis < layouts->rank; axis++) {
    const int64_t reach = (layouts->shape[axis] - 1) * side->strides[axis] * layouts->element_size;
    if (reach < 0) side->first -= reach;
    side->size += llabs(reach);
  }
}

static void draw_side(const struct layouts *layouts, struct side *side, bool is_source) {
  int order[COLXCHG_MAX_RANK] = {0};
  const bool permuted = random_below(3) > 0, plain = random_below(3) == 0;
  for (int i = 0; i < layouts->rank; i++) {
    const int place = permuted ? (int)random_below(i + 1) : i;
    order[i] = order[place];
    order[place] = i;
  }
  int64_t stride = 1;
  const int64_t rarely = 3 * (int64_t)layouts->rank;
  for (int i = layouts->rank - 1; i >= 0; i--) {
    const int axis = order[i];
    const int64_t step =
        !plain && random_below(rarely) == 0 ? 2 + random_below(2) * random_below(20) : 1;
    side->strides[axis] = stride * step * (!plain && random_below(5) == 0 ? -1 : 1);
    if (is_source && !plain && random_below(rarely) == 0)
      side->strides[axis] = 0;
    else
      stride *= (layouts->shape[axis] - 1) * step + 1 +
                (!plain && random_below(rarely) < 2 ? random_below(9) : 0);
  }
  const int64_t misalignments[] = {0, 0, layouts->element_size * random_below(8), random_below(32)};
  /* A source has no guard bytes, so that the sanitizers see any read past its span. */
  side_fit(layouts, side, misalignments[random_below(4)] + (is_source ? 0 : GUARD),
           is_source ? 0 : GUARD);
}

void layouts_draw(struct layouts *layouts, int64_t bytes) {
  static const int64_t sizes[] = {1, 1, 1, 2, 2, 4, 4, 8, 16, 3, 6, 12, 32, 100};
  *layouts = (struct layouts){0};
  do {
    layouts->element_size = sizes[random_below(sizeof sizes / sizeof *sizes)];
    layouts->rank = (int32_t)(random_below(4) ? 1 + random_below(3) : random_below(8));
    int64_t room = (bytes >> random_below(6)) / layouts->element_size + 1;
    for (int axis = 0; axis < layouts->rank; axis++) {
      const int64_t wishes[] = {1 + random_below(4), 1 + random_below(20), 16 << random_below(4),
                                1 + random_below(400)};
      const int64_t wish = axis + 1 == layouts->rank ? room : wishes[random_below(4)];
      const int place = (int)random_below(axis + 1);
      layouts->shape[axis] = layouts->shape[place];
      room /= layouts->shape[place] = wish < room ? wish : room;
    }
    draw_side(layouts, &layouts->source, true);
    draw_side(layouts, &layouts->destination, false);
  } while (layouts->source.size > 30 * bytes + 1000 ||
           layouts->destination.size > 30 * bytes + 1000);
}

colxchg_view side_view(const struct layouts *layouts, const struct side *side, void *buffer,
                       colxchg_device device) {
  return (colxchg_view){
      buffer,         device,        layouts->rank,        BYTES(layouts->element_size),
      layouts->shape, side->strides, (uint64_t)side->first};
}

static void *allocate_side(const struct side *side, colxchg_device device) {
  return side->usm ? usm_allocate(side->usm, (size_t)side->size)
                   : gpu_allocate(device.type, (size_t)side->size);
}

void layouts_check_copy(const struct layouts *layouts, colxchg_device to, colxchg_device from) {
  const size_t source_size = (size_t)layouts->source.size, size = (size_t)layouts->destination.size;
  char *input = malloc(source_size), *expected = malloc(size), *actual = malloc(size);
  void *source = allocate_side(&layouts->source, from),
       *destination = allocate_side(&layouts->destination, to);
  random_fill(input, source_size);
  random_fill(expected, size);
  gpu_copy_on(from.type, source, input, source_size);
  gpu_copy_on(to.type, destination, expected, size);

  colxchg_view dst = side_view(layouts, &layouts->destination, destination, to),
               src = side_view(layouts, &layouts->source, source, from);
  OK(colxchg_copy(&dst, &src, NULL, &error));
  /* The call must be done with pageable memory. */
  if (from.type == COLXCHG_DEVICE_CPU) memset(source, 0, source_size);
  if (to.type == COLXCHG_DEVICE_CPU)
    memcpy(actual, destination, size);
  else
    gpu_copy_on(to.type, actual, destination, size);
  dst.data = expected;
  src.data = input;
  reference_copy(&dst, &src);
  const bool equal = memcmp(actual, expected, size) == 0;
  for (int axis = 0; !equal && axis < layouts->rank; axis++)
    print_error("extent %lld, strides %lld to %lld\n", (long long)layouts->shape[axis],
                (long long)layouts->source.strides[axis],
                (long long)layouts->destination.strides[axis]);
  gpu_free(from.type, source);
  gpu_free(to.type, destination);
  free(input);
  free(expected);
  free(actual);
  if (!equal)
    fail_msg("wrong bytes; elements of %lld, from byte %lld to byte %lld",
             (long long)layouts->element_size, (long long)layouts->source.first,
             (long long)layouts->destination.first);
}

void layouts_check_overlaps(colxchg_device device, int count) {
  random_seed(7);
  for (int i = 0; i < count; i++) {
    struct layouts layouts;
    layouts_draw(&layouts, 60000);
    const size_t size =
        (size_t)(layouts.source.size > layouts.destination.size ? layouts.source.size
                                                                : layouts.destination.size);
    char *original = malloc(size + 1), *expected = malloc(size + 1),
         *memory = gpu_allocate(device.type, size);
    random_fill(original, size);
    memcpy(expected, original, size);
    gpu_copy_on(device.type, memory, original, size);
    colxchg_view dst = side_view(&layouts, &layouts.destination, memory, device),
                 src = side_view(&layouts, &layouts.source, memory, device);
    OK(colxchg_copy(&dst, &src, NULL, &error));
    dst.data = expected;
    src.data = original;
    reference_copy(&dst, &src);
    gpu_copy_on(device.type, original, memory, size);
    assert_int_equal(memcmp(original, expected, size), 0);
    gpu_free(device.type, memory);
    free(original);
    free(expected);
  }
}
